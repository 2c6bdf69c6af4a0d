"""Taking the noise off evenly spaced series, and carrying them on. Series are columns."""

from typing import NamedTuple

import numpy as np

from gaszoo.jit import kernel

_KEPT_PER_HOUR = np.array([0.85, 0.97, 0.997])
_GAINS = np.array([1.0, 0.6, 0.3, 0.15, 0.07, 0.02])
_HARMONICS = 4


class Continued(NamedTuple):
    past: np.ndarray  # without noise
    ahead: np.ndarray
    noise: np.ndarray  # standard deviation


def continued(values: np.ndarray, rows_ahead: int, step_h: float, daily: bool) -> Continued:
    """A mean or a daily profile, plus a departure from it that fades as it has in the past."""
    rows = len(values)
    phase = 2 * np.pi * step_h / 24 * np.arange(rows + rows_ahead)[:, None]
    angles = phase * np.arange(1, 1 + _HARMONICS * (daily and rows * step_h >= 36))
    waves = np.hstack([np.ones_like(phase), np.cos(angles), np.sin(angles)])
    usual = waves @ np.linalg.solve(waves[:rows].T @ waves[:rows], waves[:rows].T @ values)
    rest, noise = _smoothed(
        np.ascontiguousarray(values - usual[:rows]), _KEPT_PER_HOUR**step_h, _GAINS
    )
    if rows < 24:
        rest, noise = values - usual[:rows], 0 * noise
    # The likeness of a short series to its own past is mostly chance, so lean towards holding.
    prior = 0.97 ** (step_h * np.arange(1, rows_ahead + 1))[:, None]
    lag = min(max(round(1 / step_h), 1), rows - 1)
    spectrum = np.abs(np.fft.rfft(rest, rows + rows_ahead + lag + 1, axis=0)) ** 2
    likeness = np.fft.irfft(spectrum, rows + rows_ahead + lag + 1, axis=0)
    likeness /= likeness[0] + 1e-30
    # Regress each lead on the last value, and on what the last hour's change adds to that.
    kept, earlier = likeness[1 : rows_ahead + 1], likeness[1 + lag : rows_ahead + lag + 1]
    momentum = (earlier - likeness[lag] * kept) / (1.003 - likeness[lag] ** 2)
    fitted = np.clip(kept, 0, 1) * rest[-1] + momentum * (rest[-1 - lag] - likeness[lag] * rest[-1])
    trust = rows * step_h / (rows * step_h + 100)
    ahead = usual[rows:] + trust * fitted + (1 - trust) * prior * rest[-1]
    return Continued(usual[:rows] + rest, ahead, noise)


@kernel
def _smoothed(
    values: np.ndarray, kept: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per series, the steady Kalman smoother that predicts one row ahead best."""
    rows, count = values.shape
    least, best_kept, best_gain = np.full(count, np.inf), np.ones(count), np.ones(count)
    for keep in kept:
        for gain in gains:
            level, squares = values[0] * gain, np.zeros(count)
            for t in range(1, rows):
                for s in range(count):
                    surprise = values[t, s] - keep * level[s]
                    level[s] = keep * level[s] + gain * surprise
                    squares[s] += surprise * surprise
            for s in range(count):
                if squares[s] < least[s]:
                    least[s], best_kept[s], best_gain[s] = squares[s], keep, gain
    smooth = np.empty_like(values)
    for t in range(rows):
        for s in range(count):
            expected = best_kept[s] * smooth[t - 1, s] if t else 0.0
            smooth[t, s] = expected + best_gain[s] * (values[t, s] - expected)
    for t in range(rows - 2, -1, -1):
        for s in range(count):
            back = best_kept[s] * (1 - best_gain[s])
            smooth[t, s] += back * (smooth[t + 1, s] - best_kept[s] * smooth[t, s])
    return smooth, np.sqrt((1 - best_gain) * least / rows)

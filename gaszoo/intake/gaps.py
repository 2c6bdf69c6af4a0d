"""Substitutes for the readings that a flow meter lacks."""

import numpy as np

from gaszoo.intake.screening import DAY_S, HOUR_S

# A straight line serves across a gap this short, and a departure from the profile lasts as long.
_SHORT_S = 3 * HOUR_S


def substituted(series: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Blanks filled with the series' own daily or weekly profile, at the level around them."""
    known = ~np.isnan(series)
    if known.all() or not known.any():
        return series
    filled = np.interp(seconds, seconds[known], series[known])
    edges = np.flatnonzero(np.diff(np.r_[True, known, True])).reshape(-1, 2)
    around_s = seconds[np.clip(edges - [1, 0], 0, len(series) - 1)]
    long_gaps = edges[around_s[:, 1] - around_s[:, 0] > _SHORT_S]
    profile = _profile(series, seconds, known) if len(long_gaps) else None
    if profile is None:
        return filled
    known_s = seconds[known]
    departure = (series - profile)[known]
    for start, stop in long_gaps:
        gap_s = seconds[start:stop]
        filled[start:stop] = profile[start:stop] + _bridged(departure, known_s, gap_s)
    return np.clip(filled, series[known].min(), series[known].max())


def _bridged(departure: np.ndarray, known_s: np.ndarray, gap_s: np.ndarray) -> np.ndarray:
    """From the mean of the day before to that of the day after, starting from each edge."""
    after = int(np.searchsorted(known_s, gap_s[0]))
    edges = [edge for edge in (after - 1, after) if 0 <= edge < len(known_s)]
    means = []
    for edge in edges:
        side = slice(after) if edge < after else slice(after, None)
        is_near = np.abs(known_s[side] - known_s[edge]) < DAY_S
        means.append(departure[side][is_near].mean())
    bridge = np.interp(gap_s, known_s[edges], means)
    for edge, mean in zip(edges, means, strict=True):
        bridge += (departure[edge] - mean) * np.exp(-np.abs(gap_s - known_s[edge]) / _SHORT_S)
    return bridge


def _profile(series: np.ndarray, seconds: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """The mean by hour of the day or of the week, whichever foretells a left-out reading better."""
    best = None
    least_error = np.inf
    for hours in (24, 168):
        hour = (np.round(seconds / HOUR_S) % hours).astype(int)
        counts = np.bincount(hour[known], minlength=hours)
        cycles = np.ptp(seconds[known]) / (hours * HOUR_S)
        if cycles < 1 or not counts[hour].all():
            continue
        profile = (np.bincount(hour[known], series[known], hours) / np.maximum(counts, 1))[hour]
        seen_cycles = known.mean() * np.ptp(seconds) / (hours * HOUR_S)
        error = np.nanstd(series - profile) * seen_cycles / max(seen_cycles - 1, 1e-9)
        if best is None or (seen_cycles > 1.5 and error < least_error):
            best = profile
            least_error = error
    return best


def unread_share(is_read: np.ndarray, seconds: np.ndarray, grid_s: np.ndarray) -> np.ndarray:
    """[grid rows, meters]: how much of the time nearest to each row has no reading.

    `is_read` is [rows at `seconds`, meters]. A reading stands for its meter's usual spacing.
    """
    shares = np.empty((len(grid_s), is_read.shape[1]))
    edges_s = np.r_[grid_s[0], (grid_s[1:] + grid_s[:-1]) / 2, grid_s[-1]]
    is_full = is_read.all(axis=0)
    shares[:, is_full] = _unread_share(seconds, edges_s)[:, None]
    shares[:, ~is_read.any(axis=0)] = 1.0
    for meter in np.flatnonzero(~is_full & is_read.any(axis=0)):
        shares[:, meter] = _unread_share(seconds[is_read[:, meter]], edges_s)
    return shares


def _unread_share(read_s: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
    usual_s = min(float(np.median(np.diff(read_s))), DAY_S) if len(read_s) > 1 else HOUR_S
    # The record's ends count as readings one spacing outside it.
    read_s = np.r_[min(edges_s[0], read_s[0]) - usual_s, read_s, edges_s[-1] + usual_s]
    gaps = np.flatnonzero(np.diff(read_s) > 1.5 * usual_s)
    if not len(gaps):
        return np.zeros(len(edges_s) - 1)
    bounds_s = np.column_stack([read_s[gaps] + usual_s / 2, read_s[gaps + 1] - usual_s / 2])
    lengths_s = bounds_s[:, 1] - bounds_s[:, 0]
    so_far_s = np.column_stack([lengths_s.cumsum() - lengths_s, lengths_s.cumsum()])
    unread_s = np.diff(np.interp(edges_s, bounds_s.ravel(), so_far_s.ravel()))
    return unread_s / np.maximum(np.diff(edges_s), 1e-9)

"""The times at which set points are chosen, and the closer ones at which they are checked."""

import numpy as np

from gaszoo.models.surrogate.request import Plan
from gaszoo.network.layout import Commands

_SAMPLE_S = 300.0


class Timeline:
    """All times are seconds since the last reading.

    Attributes:
        rows_s: The future's rows.
        knots_s: The history's end, and then the rows at which set points are chosen. They change
            linearly over each step from one knot to the next.
        samples_s: From the history's end on, when the limits are checked. Every row is among them.
        knot_samples: Each knot's place among the samples.
        step_of_sample: Per sample after the first, the step that it lies in or ends.
    """

    def __init__(self, plan: Plan, planned: Commands, start_s: float, interval_s: float) -> None:
        self.rows_s = plan.commands.seconds
        self.knots_s = np.r_[start_s, _knots(planned.at(self.rows_s), interval_s)]
        edges_s = np.r_[start_s, self.rows_s]
        places = np.r_[0, np.cumsum(np.ceil(np.diff(edges_s) / _SAMPLE_S - 1e-9))]
        self.samples_s = np.interp(np.arange(places[-1] + 1), places, edges_s)
        self.knot_samples = np.searchsorted(self.samples_s, self.knots_s - 1e-6)
        self.step_of_sample = np.repeat(np.arange(self.steps), np.diff(self.knot_samples))

    @property
    def steps(self) -> int:
        return len(self.knots_s) - 1

    @property
    def spans_h(self) -> np.ndarray:
        return np.diff(self.knots_s) / 3600

    def worst_by_step(self, excess: np.ndarray) -> np.ndarray:
        """An excess [samples, n] as [steps, n], which is nowhere positive only if that is.

        A peak between two knots is added to both, since either of them can lower it.
        """
        at_knots = excess[self.knot_samples]
        within = np.maximum.reduceat(excess[1:], self.knot_samples[:-1], axis=0)
        peak = (within - np.maximum(at_knots[:-1], at_knots[1:]))[1:].clip(min=0)
        none = np.zeros((1, excess.shape[1]))
        worst = at_knots[1:] + np.maximum(np.vstack([none, peak]), np.vstack([peak, none]))
        # The start is given, so the first knot alone must answer for the way to it.
        early = slice(1, self.knot_samples[1] + 1)
        reach = (self.samples_s[early] - self.knots_s[0]) / (self.knots_s[1] - self.knots_s[0])
        on_the_way = self.excused(excess[: early.stop])[early]
        worst[0] = np.maximum(worst[0], (on_the_way / reach[:, None]).max(axis=0))
        return worst

    def excused(self, excess: np.ndarray) -> np.ndarray:
        """Until the future's first row, a limit that is already crossed need only get no worse."""
        excused = excess.copy()
        excused[: self.knot_samples[1]] -= excess[0].clip(min=0)
        return excused


def _knots(rows: Commands, interval_s: float) -> np.ndarray:
    """The first and last rows, those that switch anything, and others far enough apart."""
    switches = np.r_[True, (rows.on[1:] != rows.on[:-1]).any(axis=1)]
    switches[-1] = True
    knots_s: list[float] = []
    for second, is_needed in zip(rows.seconds, switches, strict=True):
        if is_needed or second - knots_s[-1] >= interval_s - 1e-6:
            knots_s.append(second)
    return np.array(knots_s)

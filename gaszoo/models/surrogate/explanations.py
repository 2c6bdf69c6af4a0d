"""Fitting a record with its faults, so that none of them is booked as friction or as an offset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gaszoo.errors import SolveError
from gaszoo.estimation.alarms import BEFORE_THE_RECORD, Alarm, Gross, Levels
from gaszoo.estimation.calibration import Calibration, by_pipe
from gaszoo.estimation.faults import OF_METERS, OF_THE_NETWORK, Fault, Form
from gaszoo.estimation.search import Search
from gaszoo.models.surrogate.estimator import Estimator
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.scada import Scada

# What makes a fit suspect: shares of a pressure and of a flow, and a factor on the usual friction.
_LARGE_OFFSET = (2.5e-3, 0.02)
ODD_FRICTION = 2.0
# The logarithm of the odds against a fault.
_FAULT_COST = 5.0
_ROUNDS = 2
# A model's errors repeat themselves for about this long.
_INDEPENDENT_S = 2 * 3600.0
_MODEL_ERROR = (5e-5, 1e-3)
_SEARCHED_S = 3 * 86400.0
_WORTH_A_FIT = 0.3


class Fitted(NamedTuple):
    """A model, and its replay of the whole record. `prior_cost` is of its parameters, in nats."""

    model: Surrogate
    replay: Replay
    prior_cost: float


def best_explanation(scada: Scada, fit: Callable[[Sequence[Fault]], Fitted]) -> Fitted:
    """Of the fits with and without the faults that the record may hold, the most probable."""
    # Only a model that has been fitted can tell a fault from a wrong file.
    fitted = fit([])
    for _ in range(_ROUNDS):
        found = _faults_seen_by(fitted.model, scada)
        begun = [fault for fault in found if not _is_old(fault, scada)]
        rival = _tried(fit, begun, fitted, scada) if begun else fitted
        has_changed = rival is not fitted and _differ(rival.replay.faults, fitted.replay.faults)
        fitted = rival
        if not has_changed:
            break
    if not _is_suspect(fitted):
        return fitted
    old = _likeliest_old_fault(scada, fitted)
    return _tried(fit, [*old, *fitted.replay.faults], fitted, scada) if old else fitted


def _tried(
    fit: Callable[[Sequence[Fault]], Fitted], faults: Sequence[Fault], best: Fitted, scada: Scada
) -> Fitted:
    """The fit with these faults, if it is more probable than the best so far."""
    try:
        return min(best, fit(faults), key=lambda one: _cost(one, scada))
    except SolveError:
        return best


def _differ(faults: Sequence[Fault], others: Sequence[Fault]) -> bool:
    return {fault.place for fault in faults} != {fault.place for fault in others}


def lasting(faults: Sequence[Fault]) -> list[Fault]:
    """Those that a tuned model should go on expecting. A meter's fault soon shows itself again."""
    kept = OF_THE_NETWORK - {Form.DEMAND}
    return [fault for fault in faults if fault.form in kept and fault.is_open]


def friction_over_usual(calibration: Calibration, replay: Replay) -> np.ndarray:
    """Per pipe, its factor over that of most pipes."""
    friction = by_pipe(calibration.friction, replay.network)
    return friction / np.median(friction) if len(friction) > 2 else friction


def _faults_seen_by(model: Surrogate, scada: Scada) -> list[Fault]:
    calibration = replace(model.calibration, faults=[])
    return Estimator(scada.network, model.physics(), calibration).faults_in(scada.logged.table)


def _is_old(fault: Fault, scada: Scada) -> bool:
    return fault.since_s <= scada.times[0].timestamp() + 2 * _INDEPENDENT_S


def _is_suspect(fitted: Fitted) -> bool:
    replay = fitted.replay
    large = np.where(replay.is_pressure, *_LARGE_OFFSET) * replay.sizes
    oddness = np.abs(np.log(friction_over_usual(fitted.model.calibration, replay)))
    return bool((np.abs(replay.offsets) > large).any() or (oddness > np.log(ODD_FRICTION)).any())


def _likeliest_old_fault(scada: Scada, fitted: Fitted) -> list[Fault]:
    """Sought with no offsets, and with one friction factor for all pipes."""
    calibration = fitted.model.calibration
    usual = float(np.median(by_pipe(calibration.friction, scada.network)))
    plain = replace(calibration, friction=dict.fromkeys(calibration.friction, usual), offsets={})
    rows = slice(int(np.searchsorted(scada.commands.seconds, _SEARCHED_S)))
    replay = scada.replay(fitted.model.physics(), plain, rows, fitted.replay.faults)
    replay.is_tuned = False
    gross = Gross(Levels(replay), BEFORE_THE_RECORD)
    heat = gross.by_meter(gross.misfit)
    onsets = np.full((2, len(heat)), BEFORE_THE_RECORD)
    search = Search(replay, Alarm(BEFORE_THE_RECORD, None, gross, heat, onsets))
    trials = [trial for trial in search.run() if trial.fault.form not in OF_METERS]
    # The fit will weigh how probable each is, so here only the misfit counts.
    best = max(
        trials, key=lambda trial: trial.gain + (trial.fault.form is Form.SWITCH), default=None
    )
    if best is None or best.gain < _WORTH_A_FIT * heat.max() ** 2:
        return []
    rivals = [one.fault.place for one in trials if best is not one and one.gain > best.gain - 1]
    first_s = scada.times[0].timestamp()
    last_s = scada.times[-1].timestamp()
    return [best.fault._replace(since_s=first_s - 1, noticed_s=last_s, rivals=tuple(rivals[:4]))]


def _cost(fitted: Fitted, scada: Scada) -> float:
    """The negative logarithm of its probability on the record, up to a constant."""
    replay = fitted.replay
    residuals = replay.residuals[scada.split // 8 :]
    counts = (~np.isnan(residuals)).sum(axis=0)
    variances = np.nansum(residuals**2, axis=0) / np.maximum(counts, 1)
    variances += np.where(replay.is_pressure, *_MODEL_ERROR) ** 2
    step_s = float(np.median(np.diff(replay.seconds)))
    return (
        fitted.prior_cost
        + _FAULT_COST * len(replay.faults)
        + float(counts @ np.log(variances)) * min(step_s / _INDEPENDENT_S, 1) / 2
    )

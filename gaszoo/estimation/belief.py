"""Whether a fault that fits an alarm best is also sure and large enough to be reported."""

import numpy as np

from gaszoo.estimation.alarms import BEYOND_DOUBT, Alarm
from gaszoo.estimation.changes import Changes
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import OF_METERS, Fault, Form
from gaszoo.estimation.scales import medians, relative_drops, throughput_kg_s
from gaszoo.estimation.trials import Trial
from gaszoo.intake.columns import slots_of

# A fault must take away this share of the misfit at its start.
_EXPLAINED = 0.7
# A change this early, and of less than this share of a pressure, may be a guessed start fading.
_SETTLED_S = 4 * 3600.0
_FIRST_ROWS = 3
_SLIGHT = 0.01
_NEAR_ROWS = 6
# Fewer wrong readings than this may be a spike.
_FEWEST_WRONG_READINGS = 4
# Below these, nobody would act: shares of a pressure, of a metered flow, and of the throughput.
_LEAST_PRESSURE = 1.5e-3
_LEAST_FLOW = 0.02
LEAST_LEAK = 3e-3
# The model's own error, as a share of how far a pressure ranges.
_LEAST_OF_RANGE = 0.025
# In standard deviations: of a meter's slow swings, and then of its noise.
_SWINGS = 5.0
_SHOWN = 4.0
_IDLE_HEAT = 3.0
# Gas quality and temperature alone move a pressure by this share of its drop: untuned, and tuned.
_LEAST_DROP = (0.12, 0.02)
# Where gas has changed its way, so does wrong friction.
_LEAST_DROP_IF_SWITCHED = (0.6, 0.04)


def is_believed(run: Evidence, alarm: Alarm, best: Trial, effect: np.ndarray) -> bool:
    """Of the best fault of a search, whose `effect` is on the readings [rows, meters]."""
    is_slight = alarm.gross is None
    if is_slight and (_has_an_excuse(run, best, effect) or _leaves_more(run, best, effect)):
        return False
    return explains(alarm, effect, best.onset) and _matters(run, alarm, best.fault, effect)


def _has_an_excuse(run: Evidence, best: Trial, effect: np.ndarray) -> bool:
    """A guessed start leaves a slight misfit, and so does gas on a way that no meter has seen."""
    fault = best.fault
    is_early = run.has_cold_start and fault.since_s < run.epoch_s + run.seconds[0] + _SETTLED_S
    is_slight = np.abs(effect[:, run.is_pressure]).max(initial=0) < _SLIGHT
    if is_early and (is_slight or best.onset < _FIRST_ROWS):
        return True
    switched_s = [one.since_s for one in run.faults if one.form is Form.SWITCH]
    return any(abs(fault.since_s - since_s) < _SETTLED_S for since_s in switched_s)


def _gain(view: Changes, effect: np.ndarray) -> float:
    features = view.features(effect[None])[0]
    return float(features @ (2 * view.misfit - features))


def is_beyond_doubt(alarm: Alarm, effect: np.ndarray, share: float = 1.0) -> bool:
    """Whether an effect takes away a gross misfit, or this share of a sure change."""
    if alarm.gross is not None:
        return True
    return alarm.changes is not None and _gain(alarm.changes, effect) > (share * BEYOND_DOUBT) ** 2


def explains(alarm: Alarm, effect: np.ndarray, onset: int) -> bool:
    """Whether little is left of a gross misfit, or else of the change around `onset`."""
    if alarm.gross is not None:
        gross = alarm.gross
        left = gross.misfit - gross.features(effect[None])[0]
        is_less = left @ left < gross.misfit @ gross.misfit
        return is_less and gross.excess(left) <= (1 - _EXPLAINED) * gross.excess(gross.misfit)
    changes = alarm.changes
    assert changes is not None
    before = changes.scan(changes.misfit)
    after = changes.scan(changes.misfit - changes.features(effect[None])[0])
    at = int(np.searchsorted(before.rows, onset))
    near = slice(max(at - _NEAR_ROWS, 0), at + _NEAR_ROWS + 1)
    left = after.together[:, near].max()
    return bool(
        changes.surprise(left) < 4 or left < (1 - _EXPLAINED) * before.together[:, near].max()
    )


def _leaves_more(run: Evidence, best: Trial, effect: np.ndarray) -> bool:
    """Whether most of what the meters then did is left, which would pass for their wander."""
    before, after = np.split(run.residuals, [max(best.onset, 0) + 1])
    usual = medians(before)
    least = np.fmax(least_moves(run, is_loss=True), 6 * medians(np.abs(before - usual)))
    rows = np.flatnonzero(effect[len(before) :].any(axis=1))[: 4 * _NEAR_ROWS]
    moved = after[rows] - usual
    excess, left = (
        np.nansum(np.maximum(np.abs(medians(values)) / least - 1, 0) ** 2)
        for values in (moved, moved - effect[len(before) :][rows])
    )
    return bool(left > 1 + excess / 2)


def has_an_end_left(alarm: Alarm, effect: np.ndarray, best: Trial) -> bool:
    """Whether another step is left, which may be the same fault's other end."""
    changes = alarm.changes
    if changes is None or not best.fault.is_open:
        return False
    scan = changes.scan(changes.misfit - changes.features(effect[None])[0])
    return bool(changes.surprise(scan.together[0].max()) > 5)


def least_moves(run: Evidence, is_loss: bool) -> np.ndarray:
    """Per meter, the least that is worth acting on. Lost gas is worth more than a wrong reading."""
    least_kg_s = LEAST_LEAK * throughput_kg_s(run)
    of_flow = np.maximum(0.0 if is_loss else _LEAST_FLOW, least_kg_s / run.sizes)
    ranges = np.ptp(run.states[:, run.meters], axis=0) / run.sizes
    has_switched = (run.commands.on != run.commands.on[0]).any()
    of_drop = (_LEAST_DROP_IF_SWITCHED if has_switched else _LEAST_DROP)[run.is_tuned]
    of_model = np.maximum(of_drop * relative_drops(run), _LEAST_OF_RANGE * ranges)
    of_pressure = np.maximum(_LEAST_PRESSURE / (3 if is_loss else 1), of_model)
    return np.where(run.is_pressure, of_pressure, of_flow)


def could_matter(run: Evidence, alarm: Alarm) -> bool:
    """Whether the meters that show an alarm have moved far enough to be worth a search."""
    before, after = np.split(run.residuals, [alarm.onset + 1])
    usual = medians(before)
    parts = after[:_NEAR_ROWS], after, after[-_NEAR_ROWS:]
    moved = np.fmax.reduce([np.abs(medians(part) - usual) for part in parts])
    heat = alarm.heat[moved > 0.7 * least_moves(run, is_loss=True)]
    # Every meter has some heat, since it is the highest of many starts.
    return bool(np.maximum(heat**2 - _IDLE_HEAT**2, 0).sum() > _SHOWN**2 - _IDLE_HEAT**2)


def _matters(run: Evidence, alarm: Alarm, fault: Fault, effect: np.ndarray) -> bool:
    """Whether it is worth acting on, and moves a meter by more than that meter swings anyway."""
    if fault.form is Form.LEAK and fault.size < LEAST_LEAK * throughput_kg_s(run):
        return False
    if fault.form is Form.DEMAND and abs(fault.size) < _LEAST_FLOW:
        return False
    if fault.form is Form.OFFSET:
        # Between two sources, the least difference of pressure moves much gas.
        setpoints = run.commands.setpoints.reshape(len(run.seconds), -1)
        level = np.nanmax(setpoints[:, fault.slot - slots_of(run.network).setpoints.start])
        if abs(fault.size) < _LEAST_PRESSURE * level:
            return False
    least = least_moves(run, is_loss=fault.form in (Form.LEAK, Form.DEMAND))
    moved = np.abs(effect).max(axis=0) * run.is_witness
    if alarm.changes is None or alarm.gross is not None:
        return bool((moved > least).any())
    least = np.maximum(least, _SWINGS * alarm.changes.swings(run.residuals - effect))
    # The meters that it moves so far must show it by themselves.
    features = alarm.changes.features((effect * (moved > least))[None])[0]
    return bool(features @ alarm.changes.misfit > _SHOWN * np.linalg.norm(features))


def may_be_a_spike(run: Evidence, fault: Fault) -> bool:
    """Whether a meter's fault rests on too few readings."""
    if fault.form not in OF_METERS:
        return False
    residuals = run.residuals[:, np.searchsorted(run.meters, fault.slot)]
    wrong = fault.shows_at(run.epoch_s + run.seconds) & ~np.isnan(residuals)
    return bool(wrong.sum() < _FEWEST_WRONG_READINGS)

"""How far a sound meter may be from a sound model. Everything is relative to a meter's size."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.elements.kind import PRESSURE
from gaszoo.engine.linearised import Linearised
from gaszoo.estimation.evidence import Evidence
from gaszoo.network.layout import layout_of

NORMAL_PER_MEDIAN = 1.4826
_HELD_WITHIN_BAR = 1e-3
# The model's own error from row to row: of a pressure, of a flow, and of the throughput.
_LEAST_PRESSURE_NOISE = 5e-5
_LEAST_FLOW_NOISE = 1e-3
_LEAST_THROUGHPUT_NOISE = 3e-4
# A lasting misfit, before and after fine-tuning: of a pressure, and of its drop from a control;
# of a flow, and of the throughput.
_PRESSURE = (3e-3, 4e-4)
_DROP = (0.7, 0.06)
_FLOW = (0.02, 0.004)
_THROUGHPUT = (0.007, 0.002)
# The logarithm of each pipe's friction, by which flows round a loop are shared out.
_FRICTION = (0.35, 0.08)
_DRAWS = 8
_SETTLED_S = 86400.0


def medians(values: np.ndarray) -> np.ndarray:
    """Of each column, blanks aside. NaN where all is blank."""
    ordered = np.sort(values, axis=0)
    count = len(values) - np.isnan(values).sum(axis=0)
    columns = np.arange(values.shape[1])
    if not len(values):
        return np.full(len(columns), np.nan)
    return (ordered[(count - 1) // 2, columns] + ordered[count // 2, columns]) / 2


def held(values: np.ndarray, limit: int | None = None) -> np.ndarray:
    """With each blank given the value above it, from no more than `limit` rows up."""
    if not np.isnan(values).any():
        return values
    return pd.DataFrame(values).ffill(limit=limit).to_numpy()


def scatter(residuals: np.ndarray) -> np.ndarray:
    """Each meter's scatter from one reading to the next, unmoved by spikes."""
    steps = np.abs(residuals[1:] - held(residuals)[:-1])
    return np.nan_to_num(medians(steps)) * NORMAL_PER_MEDIAN / np.sqrt(2)


def surprise(chi_squared: np.ndarray, degrees: np.ndarray | int) -> np.ndarray:
    """In standard deviations (Wilson and Hilferty)."""
    variance = 2 / (9 * degrees)
    return (np.cbrt(np.maximum(chi_squared, 0) / degrees) - 1 + variance) / np.sqrt(variance)


def bends(simulated: np.ndarray) -> np.ndarray:
    """How sharply each series turns at each row or the one before, where a model errs most."""
    turns = np.abs(np.diff(simulated, 2, axis=0, prepend=simulated[[0, 0]]))
    return np.maximum(turns, np.vstack([turns[:1], turns[:-1]]))


def throughput_kg_s(evidence: Evidence) -> float:
    """The mean of what the users take."""
    layout = layout_of(evidence.network)
    taken = evidence.states[:, layout.terminal_flow].clip(max=0)
    return max(float(-taken.sum(axis=1).mean()), 1e-3)


def least_noise(evidence: Evidence) -> np.ndarray:
    """Per meter, the scatter that no quiet spell can argue away."""
    of_flow = (
        _LEAST_FLOW_NOISE + _LEAST_THROUGHPUT_NOISE * throughput_kg_s(evidence) / evidence.sizes
    )
    return np.maximum(
        evidence.noise, np.where(evidence.is_pressure, _LEAST_PRESSURE_NOISE, of_flow)
    )


def least_lasting_error(evidence: Evidence) -> np.ndarray:
    """Per meter, the part of `lasting_error` that owes nothing to friction."""
    tuned = evidence.is_tuned
    common = _THROUGHPUT[tuned] * throughput_kg_s(evidence) / evidence.sizes
    return np.where(evidence.is_pressure, _PRESSURE[tuned], np.hypot(_FLOW[tuned], common))


def lasting_error(evidence: Evidence) -> np.ndarray:
    """Per meter, one standard deviation of a misfit that wrong friction or an offset leaves."""
    tuned = evidence.is_tuned
    by_friction = _DROP[tuned] * relative_drops(evidence) + _FRICTION[tuned] * _shared(evidence)
    return np.hypot(least_lasting_error(evidence), by_friction)


def _shared(evidence: Evidence) -> np.ndarray:
    """Per meter of flow, how far it moves with random friction, at most. Else zero."""
    moved = np.zeros(len(evidence.meters))
    if evidence.is_pressure.all():
        return moved
    network = evidence.network
    layout = layout_of(network)
    pipes = len(layout.pipes)
    causes = np.zeros((pipes + len(layout.terminals), _DRAWS))
    causes[:pipes] = np.random.default_rng(0).choice([-1.0, 1.0], (pipes, _DRAWS))
    causes[:pipes, 0] = 2.0
    for row in {len(evidence.seconds) // 3, len(evidence.seconds) - 1}:
        at = evidence.states[row], evidence.commands.setpoints[row]
        changes = Linearised(network, np.ones(pipes), *at, _SETTLED_S).changes(causes)
        moved = np.maximum(moved, np.sqrt(np.mean(changes[evidence.meters] ** 2, axis=1)))
    return moved * ~evidence.is_pressure / evidence.sizes


def relative_drops(evidence: Evidence) -> np.ndarray:
    """Per meter of pressure, how far that has fallen on the way from a control. Else zero."""
    nodes = np.where(evidence.is_pressure, evidence.meters, 0)
    return evidence.is_pressure * _drop_bar(evidence)[nodes] / evidence.sizes


def _drop_bar(evidence: Evidence) -> np.ndarray:
    """Per node, the most that pressure has lately fallen on the way from a control."""
    network = evidence.network
    layout = layout_of(network)
    bar = evidence.states[:, layout.pressure]
    controls = layout.devices[: layout.regulators.stop]
    controlled = np.r_[layout.terminals, network.link_to[controls]]
    is_held = np.abs(evidence.commands.setpoints[..., PRESSURE] - bar[:, controlled])
    # One that let go for a few rows, as after a switch, still counts.
    is_held = (is_held < _HELD_WITHIN_BAR).mean(axis=0) > 0.9
    if not is_held.any():
        return bar.max(axis=0)
    some = bar[:: max(len(bar) // 24, 1)]
    drops = np.abs(some[:, network.link_from] - some[:, network.link_to]).max(axis=0)
    graph = coo_array((drops + 1e-9, (network.link_from, network.link_to)), (bar.shape[1],) * 2)
    return np.minimum(dijkstra(graph, False, controlled[is_held], min_only=True), bar.max(axis=0))

"""What the corrector sees at each cell end.

The features are the signals over their mean size, and facts that have no dimension, so one set of
weights serves any pipe at any flow.
"""

import math
from typing import NamedTuple

import numpy as np

from gaszoo.elements.pipe import END_VOLUME_M3, INERTIA, friction_in, pull_back_friction
from gaszoo.engine import linear
from gaszoo.engine.grid import Grid
from gaszoo.engine.reduction import System
from gaszoo.engine.state import State, copy_into, set_all
from gaszoo.engine.tangent import Tangent
from gaszoo.jit import Index, formula, inner, spliced, streaming
from gaszoo.models.surrogate.correction.signals import (
    NEW_SIGNALS,
    PAST_SIGNALS,
    SIGNALS,
    STORAGE_SIGNALS,
)

# The facts, which start both tables of features. Each is brought to about -1 to 1.
FACTS = 9
(
    _SLOWNESS,  # how much the end stores against what the cell conducts, and its root
    _ROOT_SLOWNESS,
    _INERTIA_SHARE,  # of the cell's resistance to a change of flow
    _MOBILITY,  # whether gas that arrives must stay or a control takes it, and its root
    _ROOT_MOBILITY,
    _FAR_MOBILITY,  # how much more so at the cell's other end
    _THROUGH_FLOW,  # the flow into the cell, against the signals
    _STORAGE_SHARE,  # of the signals
    _VOLUME_SHARE,  # of the end's station
) = range(FACTS)
HISTORY_FEATURES = FACTS + len(PAST_SIGNALS)
RESPONSE_FEATURES = FACTS + len(NEW_SIGNALS)

_STORED_SIZE, _MOVED_SIZE = range(2)
_TINY = 1e-9


class View(NamedTuple):
    """What the corrector is given, or the gradients by it. Each is [n, padded ends]."""

    signals: np.ndarray
    sizes: np.ndarray  # the mean size of the storage signals, and of the flow signals
    mobility: np.ndarray  # [padded ends]
    history: np.ndarray
    response: np.ndarray  # the features, and then the codes of the commands nearby


@inner
def set_features(
    system: System,
    end_share: np.ndarray,
    predicted: State,
    tangent: Tangent,
    rate_per_s: float,
    view: View,
) -> None:
    """From the signals, and the tangent that the second half step left."""
    _set_sizes(view.signals, view.sizes)
    _set_mobility(system, tangent, rate_per_s, view.mobility)
    for side in range(2):
        _set_facts(system.grid, end_share, predicted, tangent, rate_per_s, side, view)
    for fact in range(FACTS):
        copy_into(view.response[fact], view.history[fact])
    _normalise(view.signals, view.sizes, PAST_SIGNALS, view.history)
    _normalise(view.signals, view.sizes, NEW_SIGNALS, view.response)


@formula
def _size_row(signal: int) -> int:
    return _STORED_SIZE if signal < STORAGE_SIGNALS else _MOVED_SIZE


@formula
def _per_signal(signal: int) -> float:
    """Its weight in the mean size of its group."""
    count = STORAGE_SIGNALS if signal < STORAGE_SIGNALS else SIGNALS - STORAGE_SIGNALS
    return np.float32(1 / count)  # type: ignore[return-value]


@streaming
def _set_sizes(signals: np.ndarray, sizes: np.ndarray) -> None:
    set_all(sizes[_STORED_SIZE], _TINY)
    set_all(sizes[_MOVED_SIZE], _TINY)
    for signal in range(SIGNALS):
        size = sizes[_size_row(signal)]
        weight = _per_signal(signal)
        for end in range(len(size)):
            size[end] += weight * abs(signals[signal, end])


@streaming
def _normalise(
    signals: np.ndarray, sizes: np.ndarray, chosen: tuple[int, ...], features: np.ndarray
) -> None:
    for place in range(len(chosen)):
        signal = signals[chosen[place]]
        size = sizes[_size_row(chosen[place])]
        for end in range(len(size)):
            features[FACTS + place, end] = signal[end] / (size[end] + size[end])


@inner
def _set_mobility(system: System, tangent: Tangent, rate_per_s: float, out: np.ndarray) -> None:
    """How much denser each end gets when every end is given the gas for 1 kg/m3 more."""
    rise = tangent.change
    cells = len(tangent.cell_flow)
    set_all(rise.points, 0.0)
    for cell in range(cells):
        given_kg_s = system.grid.coefficients[END_VOLUME_M3, cell] * rate_per_s
        rise.ends[cell] = rise.ends[np.uint64(cells + cell)] = given_kg_s
    linear.substitute(system, tangent.matrix, rise, False)
    for end in range(2 * cells):
        out[end] = rise.ends[end] * tangent.density_per_bar[end]


@formula
def _slowness(grid: Grid, tangent: Tangent, rate_per_s: float, cell: int, side: int) -> float:
    end = np.uint64(side * len(tangent.cell_flow) + cell)
    storing = grid.coefficients[END_VOLUME_M3, cell] * tangent.density_per_bar[end] * rate_per_s
    conductances = tangent.matrix.cells
    conducting = abs(conductances.per_to[cell] if side else conductances.per_from[cell])
    return math.sqrt(storing / (storing + conducting))


@streaming
def _set_facts(
    grid: Grid,
    end_share: np.ndarray,
    predicted: State,
    tangent: Tangent,
    rate_per_s: float,
    side: int,
    view: View,
) -> None:
    cells = len(predicted.cell_flow)
    facts = view.history
    for cell in range(cells):
        end = np.uint64(side * cells + cell)
        far = np.uint64((1 - side) * cells + cell)
        slowness = _slowness(grid, tangent, rate_per_s, cell, side)
        inertia = predicted.end_density[end] * grid.coefficients[INERTIA, cell] * rate_per_s
        inflow = (1 - 2 * side) * predicted.cell_flow[cell]
        stored = view.sizes[_STORED_SIZE, end]
        moved = view.sizes[_MOVED_SIZE, end]
        facts[_SLOWNESS, end] = 2 * slowness - 1
        facts[_ROOT_SLOWNESS, end] = 2 * math.sqrt(slowness) - 1
        facts[_INERTIA_SHARE, end] = 2 * inertia * tangent.yielding[cell]
        facts[_MOBILITY, end] = 2 * view.mobility[end] - 1
        facts[_ROOT_MOBILITY, end] = 2 * math.sqrt(abs(view.mobility[end])) - 1
        facts[_FAR_MOBILITY, end] = 3 * (view.mobility[far] - view.mobility[end])
        facts[_THROUGH_FLOW, end] = inflow / (abs(inflow) + 4 * (stored + moved))
        facts[_STORAGE_SHARE, end] = 2 * stored / (stored + moved) - 1
        facts[_VOLUME_SHARE, end] = 2 * end_share[end] - 1


class ByTangent(NamedTuple):
    """Where the gradients by the facts go."""

    predicted: State
    coefficients: np.ndarray
    log_yielding: np.ndarray  # per cell; room for the sum, as its conductances scale with it


@spliced
def pull_back_features(
    system: System,
    predicted: State,
    tangent: Tangent,
    rate_per_s: float,
    view: View,
    by_view: View,
    by: ByTangent,
) -> None:
    """Add the gradients by the features to those by the signals, and to `by`."""
    set_all(by_view.sizes[_STORED_SIZE], 0.0)
    set_all(by_view.sizes[_MOVED_SIZE], 0.0)
    set_all(by_view.mobility, 0.0)
    set_all(by.log_yielding, 0.0)
    for fact in range(FACTS):
        for end in range(by_view.history.shape[1]):
            by_view.history[fact, end] += by_view.response[fact, end]
    for side in range(2):
        _pull_back_facts(system.grid, predicted, tangent, rate_per_s, side, view, by_view, by)
    _pull_back_mobility(system, predicted, tangent, rate_per_s, view.mobility, by_view.mobility, by)
    _pull_back_yielding(system.grid, predicted, tangent, rate_per_s, by)
    _pull_back_normalised(
        view, PAST_SIGNALS, view.history, by_view.history, by_view.signals, by_view.sizes
    )
    _pull_back_normalised(
        view, NEW_SIGNALS, view.response, by_view.response, by_view.signals, by_view.sizes
    )
    _pull_back_sizes(view.signals, by_view.sizes, by_view.signals)


@formula
def _stiffening(predicted: State, tangent: Tangent, end: Index) -> float:
    """d log(density per bar) / d log(density), taking density over pressure as a line."""
    secant_share = predicted.end_density[end] / (
        predicted.end_bar[end] * tangent.density_per_bar[end]
    )
    return 2 * (1 - secant_share) * secant_share


@streaming
def _pull_back_facts(
    grid: Grid,
    predicted: State,
    tangent: Tangent,
    rate_per_s: float,
    side: int,
    view: View,
    by_view: View,
    by: ByTangent,
) -> None:
    cells = len(predicted.cell_flow)
    by_facts = by_view.history
    for cell in range(cells):
        end = np.uint64(side * cells + cell)
        slowness = _slowness(grid, tangent, rate_per_s, cell, side)
        by_log_slowness = 2 * slowness * by_facts[_SLOWNESS, end]
        by_log_slowness += math.sqrt(slowness) * by_facts[_ROOT_SLOWNESS, end]
        by_log_storing = by_log_slowness * (1 - slowness * slowness) / 2
        by_log_inertia = by_facts[_INERTIA_SHARE, end] * view.history[_INERTIA_SHARE, end]
        by.log_yielding[cell] += by_log_inertia - by_log_storing
        by_log_density = by_log_inertia + by_log_storing * (
            _stiffening(predicted, tangent, end) - 1
        )
        by.predicted.end_density[end] += by_log_density / predicted.end_density[end]
        by.coefficients[END_VOLUME_M3, cell] += (
            by_log_storing / grid.coefficients[END_VOLUME_M3, cell]
        )
        by.coefficients[INERTIA, cell] += by_log_inertia / grid.coefficients[INERTIA, cell]
    for cell in range(cells):
        end = np.uint64(side * cells + cell)
        far = np.uint64((1 - side) * cells + cell)
        by_root = by_facts[_ROOT_MOBILITY, end] / (math.sqrt(abs(view.mobility[end])) + _TINY)
        by_gap = by_facts[_FAR_MOBILITY, far] - by_facts[_FAR_MOBILITY, end]
        by_view.mobility[end] = 2 * by_facts[_MOBILITY, end] + by_root + 3 * by_gap

        inflow = (1 - 2 * side) * predicted.cell_flow[cell]
        stored = view.sizes[_STORED_SIZE, end]
        moved = view.sizes[_MOVED_SIZE, end]
        by_through = 4 * by_facts[_THROUGH_FLOW, end] / (abs(inflow) + 4 * (stored + moved)) ** 2
        by_share = 2 * by_facts[_STORAGE_SHARE, end] / (stored + moved) ** 2
        by.predicted.cell_flow[cell] += (1 - 2 * side) * by_through * (stored + moved)
        by_view.sizes[_STORED_SIZE, end] = by_share * moved - by_through * inflow
        by_view.sizes[_MOVED_SIZE, end] = -by_share * stored - by_through * inflow


@inner
def _pull_back_mobility(
    system: System,
    predicted: State,
    tangent: Tangent,
    rate_per_s: float,
    mobility: np.ndarray,
    by_mobility: np.ndarray,
    by: ByTangent,
) -> None:
    by_given = tangent.change
    cells = len(tangent.cell_flow)
    set_all(by_given.points, 0.0)
    for at in range(2 * cells):
        by_given.ends[at] = by_mobility[at] * tangent.density_per_bar[at]
    linear.substitute(system, tangent.matrix, by_given, True)
    for side in range(2):
        conducting = tangent.matrix.cells.per_to if side else tangent.matrix.cells.per_from
        for cell in range(cells):
            end = np.uint64(side * cells + cell)
            far = np.uint64((1 - side) * cells + cell)
            sent_kg_s = conducting[cell] * mobility[end] / tangent.density_per_bar[end]
            by_log_conducting = sent_kg_s * (by_given.ends[far] - by_given.ends[end])
            by_volume = by_given.ends[end] * rate_per_s
            volume_m3 = system.grid.coefficients[END_VOLUME_M3, cell]
            by_log_slope = mobility[end] * (by_mobility[end] - by_volume * volume_m3)
            by_log_density = by_log_conducting + by_log_slope * _stiffening(predicted, tangent, end)
            by.log_yielding[cell] += by_log_conducting
            by.coefficients[END_VOLUME_M3, cell] += by_volume * (1 - mobility[end])
            by.predicted.end_density[end] += by_log_density / predicted.end_density[end]


@streaming
def _pull_back_yielding(
    grid: Grid, predicted: State, tangent: Tangent, rate_per_s: float, by: ByTangent
) -> None:
    for cell in range(len(predicted.cell_flow)):
        flow = predicted.cell_flow[cell]
        by_slope = -by.log_yielding[cell] * tangent.yielding[cell]
        curvature = friction_in(grid.coefficients, cell, flow).curvature
        by.predicted.cell_flow[cell] += by_slope * math.copysign(2 * curvature, flow)
        by.coefficients[INERTIA, cell] += by_slope * predicted.end_density[cell] * rate_per_s
        by_each_density = by_slope * grid.coefficients[INERTIA, cell] * rate_per_s / 2
        by.predicted.end_density[cell] += by_each_density
        by.predicted.end_density[np.uint64(len(by.log_yielding) + cell)] += by_each_density
        pull_back_friction(grid.coefficients, cell, flow, 0.0, by_slope, by.coefficients)


@streaming
def _pull_back_normalised(
    view: View,
    chosen: tuple[int, ...],
    features: np.ndarray,
    by_features: np.ndarray,
    by_signals: np.ndarray,
    by_sizes: np.ndarray,
) -> None:
    for place in range(len(chosen)):
        size = view.sizes[_size_row(chosen[place])]
        by_size = by_sizes[_size_row(chosen[place])]
        by_signal = by_signals[chosen[place]]
        for end in range(len(size)):
            by_feature = by_features[FACTS + place, end] / size[end]
            by_signal[end] += np.float32(0.5) * by_feature
            by_size[end] -= by_feature * features[FACTS + place, end]


@streaming
def _pull_back_sizes(signals: np.ndarray, by_sizes: np.ndarray, by_signals: np.ndarray) -> None:
    for signal in range(SIGNALS):
        by_size = by_sizes[_size_row(signal)]
        weight = _per_signal(signal)
        for end in range(len(by_size)):
            by_signals[signal, end] += by_size[end] * math.copysign(weight, signals[signal, end])

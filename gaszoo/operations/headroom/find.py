"""`gaszoo.headroom`: whether a plan fits today's network, and how much more would."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.grid import cell_counts
from gaszoo.engine.run import DEFAULT_CELL_KM, DEFAULT_STEP_S
from gaszoo.engine.threads import on_cores
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.request import Request
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.operations.headroom.course import Course
from gaszoo.operations.headroom.doubt import Doubt, doubt_of
from gaszoo.operations.headroom.limits import ASSUMED_MAX, Limits
from gaszoo.operations.headroom.most import Most, Reach, most_extra
from gaszoo.operations.headroom.report import Headroom, headroom_table
from gaszoo.operations.headroom.survival import survival_h, units_in_use
from gaszoo.tables.units import ATMOSPHERE_BAR


class _Resolution(NamedTuple):
    cell_km: float
    step_s: float
    most_share: float  # of the room to a limit; the rest covers the error of these cells and steps


_ROUGH = _Resolution(10.0, 900.0, 1.0)
_FINE = _Resolution(DEFAULT_CELL_KM, DEFAULT_STEP_S, 0.995)
_QUICK = _Resolution(4.0, 300.0, 0.98)
# Cells times steps times runs: about ten seconds of a core.
_MOST_FINE_WORK = 3e8
# Shares of the network's throughput: the first extra flow that is tried, and the least.
_FIRST_SHARE = 0.1
_LEAST_SHARE = 1e-5
# Less than this share is no headroom, if the limit that stops it had no room to begin with.
_NOISE_SHARE = 1e-2
# A source with no maximum is tried to the first of these times the plan's highest gauge pressure.
# If no stated limit comes before that, it is held to the second.
_ASSUMED_MAX_FACTORS = (3.0, 1.1)


def headroom(
    model: Surrogate,
    history: pd.DataFrame,
    future: pd.DataFrame | None = None,
    *,
    network: Network | None = None,
    elements: Sequence[str] | None = None,
    outages: Sequence[str] | None = None,
    probability: float | None = 0.95,
) -> Headroom:
    """Per user and source, how much more it alone can take or give in every row of `future`.

    Each figure has been run in the simulator, from the state that the model estimates.

    Args:
        model: A surrogate, tuned or not.
        history: What has been seen, as for `forecast`.
        future: The plan or nomination, as for `forecast`. Nothing after its end is judged.
        network: The network.
        elements: The users and sources to report, if not all.
        outages: The sources, compressors, regulators or valves to lose, one at a time. By default
            those of the first three kinds that the plan uses.
        probability: Each limit is held against the forecast's quantile at this level, and
            against the friction that the meters leave open. None takes both as most likely.
    """
    network = require_network(network)
    if not isinstance(model, Surrogate):
        raise InputError("headroom needs a surrogate, such as surrogate-6h")
    if probability is not None and not 0.5 <= probability < 1:
        raise InputError(f"probability is {probability}, but must be from 0.5 to below 1")
    layout = layout_of(network)
    terminals = _chosen(elements, layout.terminal_ids, "a user or source")
    if not len(terminals):
        raise InputError("elements is empty; name a user or source, or leave it out")
    switches = np.r_[layout.device_ids[: layout.regulators.stop], layout.device_ids[layout.valves]]
    losable = np.r_[layout.terminal_ids[layout.sources], switches]
    lost = _chosen(outages, losable, "a source, compressor, regulator or valve")

    request = Request(network, history, future, model.physics(), model.calibration)
    (plan,) = request.plans([future], even_steps=False)
    cell_steps = cell_counts(network, _FINE.cell_km).sum() * plan.steps.seconds[-1] / _FINE.step_s
    resolution = _FINE if cell_steps * len(terminals) <= _MOST_FINE_WORK else _QUICK
    fine = Course(request, plan, resolution.cell_km, resolution.step_s)
    rough = Course(request, plan, _ROUGH.cell_km, _ROUGH.step_s)
    doubt = doubt_of(model, history, future, fine, probability)
    found = _most_of_each(rough, fine, doubt, terminals, resolution.most_share)
    survival = survival_h(fine, units_in_use(fine) if outages is None else list(losable[lost]))
    table = headroom_table(fine, terminals, found, survival, (plan.future, request.history))
    table.inputs = request.account(plan.future).table()
    return table


def _chosen(names: Sequence[str] | None, ids: np.ndarray, what: str) -> np.ndarray:
    """Their places among `ids`, or all places."""
    if names is None:
        return np.arange(len(ids))
    names = list(dict.fromkeys([names] if isinstance(names, str) else names))
    known = ids.tolist()
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{name_some(unknown)} is not {what}.{suggest(str(unknown[0]), known)}")
    return np.array([known.index(name) for name in names], int)


def _most_of_each(
    rough: Course, fine: Course, doubt: Doubt, terminals: np.ndarray, most_share: float
) -> list[Most]:
    highest_bar = fine.states[:, fine.layout.pressure].max()
    stated_bar = np.nanmax(fine.network.node["max_pressure_bar"], initial=0)
    far_bar, near_bar = (
        ATMOSPHERE_BAR + factor * (highest_bar - ATMOSPHERE_BAR) for factor in _ASSUMED_MAX_FACTORS
    )
    stated, assumed = (
        (Limits(rough, doubt, bar), Limits(fine, doubt, bar))
        for bar in (max(far_bar, 2 * stated_bar), near_bar)
    )
    throughput_kg_s = max(np.abs(fine.planned_kg_s()).sum(axis=1).max() / 2, 1e-2)
    reach = Reach(_FIRST_SHARE * throughput_kg_s, _LEAST_SHARE * throughput_kg_s, most_share)

    def most_of(terminal: int) -> Most:
        most = most_extra(*stated, terminal, reach)
        if most.stopped_by.limit == ASSUMED_MAX:
            most = most_extra(*assumed, terminal, reach)
        is_noise = not most.stopped_by.had_room and most.kg_s < _NOISE_SHARE * throughput_kg_s
        return most._replace(kg_s=0.0) if is_noise else most

    return on_cores(most_of, terminals.tolist())

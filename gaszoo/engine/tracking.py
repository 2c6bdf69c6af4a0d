"""A simulation that tracks gas quality: its tracers, its start, and its results as columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine import coupling
from gaszoo.engine.carried.transport import Seen
from gaszoo.engine.coupling import Tracking
from gaszoo.engine.grid import Grid
from gaszoo.engine.parcels import routes_of, steady_parcels
from gaszoo.engine.reduction import system_for
from gaszoo.engine.run import at_rest, prepared, run
from gaszoo.engine.state import Snapshot, state_of
from gaszoo.intake.columns import flow_bases
from gaszoo.intake.header import column_names
from gaszoo.intake.quality import (
    CALORIFIC,
    calorific_scale,
    quality_columns,
    ramped,
    sent_calorific_values,
    source_fractions,
)
from gaszoo.intake.sent import basis_number, terminal_bases
from gaszoo.jit import in_place_kernel
from gaszoo.network.iso6976 import COMPONENTS, MOLAR_MASS
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import (
    BY_ENERGY,
    BY_VOLUME,
    HEAT,
    MOLES,
    TRACERS,
    all_channels,
    tracers_of,
    volume_m3_kg,
    widened,
)

_START_PASSES = 8

_observe = in_place_kernel(coupling.observe)


class Tracked(NamedTuple):
    states: np.ndarray
    tracking: Tracking
    components: np.ndarray  # those whose mass fractions follow the first tracers
    gas: Seen


def track(
    network: Network,
    grid: Grid,
    commands: Commands,
    step_s: float,
    fractions: np.ndarray | None,
    calorific_mj_m3: np.ndarray,
    basis: np.ndarray,
    start: Snapshot | None = None,
    shares: bool = False,
) -> Tracked:
    """Sources' `fractions` and calorific values are per row, and NaN where they say nothing."""
    gas, layout, rows = network.gas, layout_of(network), len(commands.seconds)
    sources, own = layout.sources.stop, tracers_of(gas, gas.fractions)
    mixtures = np.broadcast_to(gas.fractions, (rows, sources, len(COMPONENTS)))
    components = np.empty(0, int)
    if fractions is not None:
        mixtures = np.where(np.isnan(fractions), mixtures, fractions)
        components = np.flatnonzero(mixtures.any(axis=(0, 1)))
    first = tracers_of(gas, mixtures, calorific_mj_m3)
    by_mass = (mixtures[..., components] * MOLAR_MASS[components]) * first[..., MOLES, None]
    origin = np.broadcast_to(
        np.eye(sources)[:, : sources * shares], (rows, sources, sources * shares)
    )
    entering = np.concatenate([first, by_mass, origin], axis=-1)

    # The parcels convert the flows, also where only a calorific value is set.
    commands = commands._replace(counted=commands.counted[:0, :0])
    if fractions is not None:
        sent = commands.sent if commands.sent.size else np.zeros((rows, layout.actuators, 0))
        sent = widened(sent, all_channels(TRACERS, sent.shape[-1]))
        sent[:, layout.sources, :TRACERS] = first
        commands = commands._replace(sent=sent)
    routes = routes_of(network)
    system = system_for(network, grid, commands.on[0])
    room = coupling.new_tracking_room(network, grid, entering[0])
    recorded = (
        np.empty((rows, grid.nodes, entering.shape[2])),
        np.empty((rows, 2 * len(layout.pipes), 3)),
        np.zeros((rows, len(basis))),
    )
    row_one = commands.rows(slice(1))
    # The steady flows decide where each gas is, and that decides the masses that are commanded.
    for passes_left in range(_START_PASSES, 0, -1):
        snapshot, _ = prepared(network, grid, row_one, start)
        row = run(network, grid, row_one, start=snapshot).states[0]
        parcels = steady_parcels(network, row, entering[0], row[layout.linepack])
        tracking = Tracking(routes, parcels, entering, own, basis, room, *recorded)
        if passes_left == 1:
            break
        targets = commands.setpoints[:1].copy()
        coupling.convert_flows(grid, tracking, targets[0], 0)
        if np.allclose(targets, row_one.setpoints, 1e-9, equal_nan=True):
            break
        row_one = row_one._replace(setpoints=targets)
    state = state_of(system, snapshot)
    _observe(system, at_rest(system, state, commands.on[0], commands.leaks[0]), state, tracking, 0)
    ran = run(network, grid, commands, step_s, snapshot, tracking)
    return Tracked(ran.states, tracking, components, ran.gas)


def track_schedule(
    network: Network,
    grid: Grid,
    schedule: pd.DataFrame,
    commands: Commands,
    step_s: float,
    start: Snapshot | None,
    shares: bool,
) -> Tracked | None:
    """None if there is nothing to track."""
    calorific = sent_calorific_values(network, schedule)
    fractions = source_fractions(network, schedule)
    if fractions is None and np.isnan(calorific).all() and not shares:
        return None
    fractions = None if fractions is None else ramped(fractions, commands.seconds)
    calorific, basis = ramped(calorific, commands.seconds), terminal_bases(network, schedule)
    return track(network, grid, commands, step_s, fractions, calorific, basis, start, shares)


def as_own_gas(network: Network, tracked: Tracked, bases: dict[int, int] | None) -> np.ndarray:
    """States whose flows in `bases` become the mass of own gas with their volume or energy.

    By default those are the terminals, each as its command counts.
    """
    layout, tracking, states = layout_of(network), tracked.tracking, tracked.states.copy()
    commanded = dict(enumerate(tracking.basis.tolist(), layout.terminal_flow.start))
    for slot, basis in (commanded if bases is None else bases).items():
        if basis and commanded.get(slot) == basis:
            # The very factor that the solve used, so that a command that was met reads as met.
            states[:, slot] /= tracking.conversions[:, slot - layout.terminal_flow.start]
            continue
        if slot < layout.outflow.stop:
            gas = tracking.at_ends[:, slot - layout.inflow.start].T
        elif slot < layout.device_flow.stop:
            link = layout.devices[slot - layout.device_flow.start]
            upstream = np.where(
                states[:, slot] >= 0, network.link_from[link], network.link_to[link]
            )
            gas = tracking.at_nodes[np.arange(len(states)), upstream].T
        else:
            t = slot - layout.terminal_flow.start
            gas = tracking.at_nodes[:, layout.terminals[t]].T
            if t < layout.sources.stop:
                gas = np.where(states[:, slot] > 0, tracking.entering[:, t].T, gas)
        if basis == BY_ENERGY:
            states[:, slot] *= gas[HEAT] / tracking.own[HEAT]
        elif basis == BY_VOLUME:
            states[:, slot] *= coupling.cubic_metres(gas) / coupling.cubic_metres(tracking.own)
    return states


def output_bases(network: Network, table: pd.DataFrame) -> dict[int, int]:
    found = flow_bases(network, column_names(table)).items()
    layout = layout_of(network)
    derived = range(layout.derived.start, layout.derived.stop)
    return {
        slot: basis_number(name)
        for slot, name in found
        if slot < layout.states and slot not in derived
    }


def quality_table(
    network: Network, tracked: Tracked | None, schedule: pd.DataFrame
) -> pd.DataFrame:
    """Quality at users and junctions. Untracked, it is that of the network's stated composition."""
    gas, layout = network.gas, layout_of(network)
    nodes, unit = (
        network.node.of_kind("user", "junction"),
        quality_columns(network, column_names(schedule)).unit,
    )
    found: dict[str, np.ndarray] = {}
    if tracked is None:
        calorific = np.full((len(schedule), len(nodes)), gas.quality()[f"{CALORIFIC}_mj_m3"])
    else:
        tracers, parts = tracked.tracking.at_nodes[:, nodes], tracked.components
        calorific, stop = tracers[..., HEAT] / volume_m3_kg(gas, tracers), 4 + len(parts)
        if len(parts):
            fractions = np.zeros((*tracers.shape[:2], len(COMPONENTS)))
            fractions[..., parts] = (
                tracers[..., 4:stop] / MOLAR_MASS[parts] / tracers[..., MOLES, None]
            )
            found = gas.reference.properties(fractions)
            del found["density_kg_m3"], found[f"{CALORIFIC}_mj_m3"]
            found |= {f"{COMPONENTS[part]}_fraction": fractions[..., part] for part in parts}
        for k, source in enumerate(layout.terminal_ids[: tracers.shape[2] - stop]):
            found[f"share_of_{source}"] = tracers[..., stop + k]
    found = {f"{CALORIFIC}_{unit}": calorific / calorific_scale(network, unit)} | found
    names = [f"{node}.{quantity}" for quantity in found for node in network.node["id"][nodes]]
    values = list(found.values())
    if tracked is not None and len(tracked.components):
        sent = tracked.tracking.entering
        names += [f"{source}.{CALORIFIC}_{unit}" for source in layout.terminal_ids[layout.sources]]
        values.append(sent[..., HEAT] / volume_m3_kg(gas, sent) / calorific_scale(network, unit))
    return pd.DataFrame(np.hstack(values), schedule.index, names, copy=False)

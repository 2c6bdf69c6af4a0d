"""Compressor maps and storage sites for a random network, sized to its typical commands."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.elements.machine import head_j_kg
from gaszoo.engine.density import density_kg_m3
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.network.layout import layout_of
from gaszoo.scenarios.case import Case

_CELL_KM = 30.0
_FULL_SPEED_RPM = 10_000.0
# So that a station which hardly works at its typical commands still follows their changes.
_SPARE_HEAD_KJ_KG = 8.0


def with_stations(case: Case, rng: np.random.Generator, share: float = 1.0) -> Case:
    """The case with maps, drives and inner losses at about this share of its compressors."""
    network = case.network
    layout = layout_of(network)
    chosen = np.flatnonzero(rng.random(layout.compressors.stop) < share)
    if not len(chosen):
        return case
    state = run(network, build_grid(network, _CELL_KM), case.typical_commands()).states[0]
    links = network.links
    units = []
    for number in chosen:
        link = layout.devices[number]
        inlet_bar = state[network.link_from[link]]
        density = density_kg_m3(network.gas, inlet_bar)
        ratio = max(state[network.link_to[link]] / inlet_bar, 1.0)
        head_kj_kg = head_j_kg(inlet_bar, ratio, density) / 1e3 + _SPARE_HEAD_KJ_KG
        flow_kg_s = max(state[layout.device_flow][number], 1.0)
        count = rng.integers(1, 4)
        unit = _unit(rng, flow_kg_s / count, density, head_kj_kg)
        name = network.link["id"][link]
        units += [unit | {"id": f"{name}_unit{k}", "station": name} for k in range(count)]
        links.loc[link, "max_power_mw"] = math.nan
        links.loc[link, "inlet_pressure_loss_bar"] = rng.uniform(0, 0.008) * inlet_bar
        links.loc[link, "outlet_pressure_loss_bar"] = rng.uniform(0, 0.008) * inlet_bar
    stations = {"units": pd.DataFrame(units)}
    return Case(network.replace(links=links, stations=stations), case.schedule)


def _unit(
    rng: np.random.Generator, flow_kg_s: float, density: float, head_kj_kg: float
) -> dict[str, Any]:
    """One that follows the fan laws, with room above this flow and head."""
    choke_m3_s = flow_kg_s / density * rng.uniform(1.7, 2.4)
    surge_share = rng.uniform(0.35, 0.55)
    # At full speed, head = top * (1 - droop * (flow / choke flow)^2).
    droop = rng.uniform(0.5, 0.7)
    top_kj_kg = head_kj_kg * rng.uniform(1.4, 2.0)
    per_flow_squared = top_kj_kg / choke_m3_s**2
    best = rng.uniform(0.8, 0.88)
    power_kw = flow_kg_s * head_kj_kg / best * rng.uniform(1.5, 2.5)
    fits = {
        "head_fit": [
            0,
            0,
            top_kj_kg / _FULL_SPEED_RPM**2,
            0,
            0,
            0,
            -droop * per_flow_squared,
            0,
            0,
        ],
        # It peaks at half the choke flow.
        "efficiency_fit": [best - 0.1, 0, 0, 0.4 / choke_m3_s, 0, 0, -0.4 / choke_m3_s**2, 0, 0],
        "surge_fit": [0, 0, per_flow_squared * (1 / surge_share**2 - droop)],
        "choke_fit": [0, 0, per_flow_squared * (1 - droop)],
        "power_fit": [power_kw, 0, 0, 0, 0, 0, 0, 0, 0],
    }
    if rng.random() < 0.7:
        # A gas turbine, which is weaker in warm air and burns some fuel at any load.
        fits["power_fit"] = [1.1 * power_kw, 0, 0, -0.007 * power_kw, 0, 0, 0, 0, 0]
        fits["fuel_fit"] = [0.5 * power_kw, rng.uniform(2.2, 2.9), 0]
    speeds = {"min_speed_rpm": 0.55 * _FULL_SPEED_RPM, "max_speed_rpm": _FULL_SPEED_RPM}
    return speeds | {name: " ".join(f"{x:.12g}" for x in fit) for name, fit in fits.items()}


def with_storage(case: Case, rng: np.random.Generator) -> Case:
    """The case with each source that is commanded by flow made a storage site.

    Each holds from hours to weeks of that flow, so that some run low within a day.
    """
    nodes = case.network.nodes.set_index("id")
    for name in nodes.index[nodes["kind"] == "source"]:
        if f"{name}.supply_kg_s" not in case.schedule:
            continue
        typical_kg_s = max(abs(case.schedule[f"{name}.supply_kg_s"].iloc[0]), 0.1)
        working_kg = typical_kg_s * 3600 * math.exp(rng.uniform(math.log(12), math.log(1000)))
        attributes = {
            "kind": "storage",
            "working_gas_kg": working_kg,
            "inventory_kg": working_kg * rng.uniform(0.2, 0.95),
            "max_supply_kg_s": typical_kg_s * rng.uniform(1.2, 2.5),
            "withdrawal_when_empty": rng.uniform(0.2, 0.7),
            "withdrawal_falls_below": rng.uniform(0.3, 1),
            "max_intake_kg_s": typical_kg_s * rng.uniform(0.6, 1.5),
            "intake_when_full": rng.uniform(0.3, 0.8),
            "intake_falls_above": rng.uniform(0, 0.7),
        }
        nodes.loc[name, list(attributes)] = pd.Series(attributes)
    return Case(case.network.replace(nodes=nodes.reset_index()), case.schedule)

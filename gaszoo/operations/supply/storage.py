"""How storage sites count towards supply."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from gaszoo.elements.kind import FLOW, NO_LIMIT, PRESSURE
from gaszoo.engine.grid import equipment_of
from gaszoo.engine.inventory import rates_of
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network


def storage_table(network: Network, horizon_s: float) -> pd.DataFrame:
    """Per site: its inventory, its rate now, and the rate that it can keep for this long."""
    equipment = equipment_of(network)
    rows = []
    for terminal, held_kg in zip(equipment.storages, equipment.stated_inventory_kg, strict=True):
        settings = equipment.settings[terminal]
        now_kg_s = rates_of(settings, held_kg, 0.0)[0].kg_s
        rows.append(
            (
                held_kg / 1e3,
                now_kg_s if now_kg_s < NO_LIMIT / 1e6 else np.inf,
                _lasting_kg_s(settings, held_kg, horizon_s),
            )
        )
    ids = pd.Index(layout_of(network).terminal_ids[equipment.storages], name="storage")
    return pd.DataFrame(rows, ids, ["inventory_t", "rate_now_kg_s", "lasting_rate_kg_s"], float)


def _lasting_kg_s(settings: np.ndarray, held_kg: float, horizon_s: float) -> float:
    def spare_kg_s(rate_kg_s: float) -> float:
        return rates_of(settings, held_kg - rate_kg_s * horizon_s, 0.0)[0].kg_s - rate_kg_s

    if spare_kg_s(0.0) <= 0:
        return 0.0
    return float(brentq(spare_kg_s, 0.0, held_kg / horizon_s, maxiter=500))


def at_lasting_rates(network: Network, storage: pd.DataFrame) -> Network:
    """The network in which no site gives more than it can keep up. `storage` is their table."""
    if storage.empty:
        return network
    nodes = network.nodes.set_index("id")
    nodes.loc[storage.index, "max_supply_kg_s"] = storage["lasting_rate_kg_s"]
    nodes.loc[storage.index, "withdrawal_when_empty"] = np.nan
    return network.replace(nodes=nodes.reset_index())


def drawing_on_storage(network: Network, commands: Commands, held_bar: np.ndarray) -> Commands:
    """The commands in which each site that had a set flow holds its pressure of `held_bar`."""
    sites = layout_of(network).storages
    setpoints = commands.setpoints.copy()
    is_by_flow = np.isnan(setpoints[0, sites, PRESSURE])
    setpoints[:, sites[is_by_flow], PRESSURE] = held_bar[is_by_flow]
    setpoints[:, sites[is_by_flow], FLOW] = np.nan
    return commands._replace(setpoints=setpoints)


def highest_site_bar(network: Network, normal_bar: np.ndarray) -> np.ndarray:
    """Per site, its maximum pressure, or else the highest that its own zone has in normal flow."""
    layout = layout_of(network)
    nodes = layout.terminals[layout.storages]
    zone = network.components(~np.isin(network.link["kind"], ["compressor", "regulator"]))
    usual_bar = pd.Series(normal_bar[: len(zone)]).groupby(zone).transform("max").to_numpy()
    stated_bar = network.node["max_pressure_bar"][nodes]
    return np.where(np.isnan(stated_bar), usual_bar[nodes], stated_bar)

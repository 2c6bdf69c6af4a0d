"""Users whose offtake is not metered.

Each takes a fixed share of what the metered users take. Where the supply is metered, what the
network's balance then lacks is shared out between them as well.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from gaszoo.elements.kind import FLOW
from gaszoo.engine.spread import spread_over_nodes
from gaszoo.intake.columns import slots_of
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_DAY_S = 86400.0
_SMOOTHING_S = 2700.0


class Offtakes(NamedTuple):
    terminals: np.ndarray
    shares: np.ndarray
    metered: np.ndarray  # the terminals whose total the shares refer to

    def profile(self, commands: Commands) -> np.ndarray:
        if not len(self.metered):
            return np.ones(len(commands.seconds))
        return -np.nansum(commands.setpoints[:, self.metered, FLOW], axis=1)

    def balanced(self, commands: Commands, supplied_kg_s: np.ndarray) -> "Offtakes | None":
        """Scaled to take the rest of the mean supply [rows, sources] of the first rows.

        None unless all of it is metered for a day, over which line pack evens out.
        """
        known = np.flatnonzero(~np.isnan(supplied_kg_s).any(axis=1))
        if not len(self.metered) or not len(known) or np.ptp(commands.seconds[known]) < _DAY_S:
            return None
        metered_kg_s = self.profile(commands)[known].sum() + 1e-9
        share = max(supplied_kg_s[known].sum() / metered_kg_s - 1, 1e-6)
        return self._replace(shares=self.shares * share / self.shares.sum())

    def commanded(self, commands: Commands, missing_kg_s: np.ndarray | float = 0.0) -> Commands:
        if not len(self.terminals):
            return commands
        setpoints = commands.setpoints.copy()
        profile = np.maximum(self.profile(commands) + missing_kg_s / self.shares.sum(), 0)
        setpoints[:, self.terminals, FLOW] = -profile[:, None] * self.shares
        return commands._replace(setpoints=setpoints)


def unmetered_users(network: Network, values: np.ndarray) -> list[str]:
    layout, number = layout_of(network), slots_of(network).number
    blank = np.isnan(values).all(axis=0)
    users = layout.terminal_ids[layout.users]
    return [
        user for user in users if blank[number[user, "demand"]] & blank[number[user, "delivered"]]
    ]


def claim_offtakes(network: Network, values: np.ndarray, shares: Mapping[str, float]) -> Offtakes:
    """Those of `shares` that `values` has no flow for. Their demand there is set to zero."""
    layout = layout_of(network)
    if not shares:
        return Offtakes(np.empty(0, int), np.empty(0), np.empty(0, int))
    users = [user for user in unmetered_users(network, values) if user in shares]
    values[:, [slots_of(network).number[user, "demand"] for user in users]] = 0.0
    ids = pd.Index(layout.terminal_ids)
    metered = np.flatnonzero((layout.terminal_sign < 0) & ~ids.isin(list(shares)))
    return Offtakes(ids.get_indexer(users), np.array([shares[user] for user in users]), metered)


def missing_offtake(
    network: Network, commands: Commands, readings: np.ndarray, simulated: np.ndarray
) -> np.ndarray | None:
    """Per row, supply less the gain in line pack, measured against simulated.

    None unless the flow of every source that holds pressure is metered.
    """
    layout, misfit = layout_of(network), readings - simulated
    supplied = np.zeros(len(readings))
    for source in np.flatnonzero(
        np.isnan(commands.setpoints[:, : len(layout.terminals), FLOW]).any(0)
    ):
        options = [sign * misfit[:, slot] for slot, sign in supply_meters(network, source)]
        flow = next((option for option in options if not np.isnan(option).all()), None)
        if flow is None:
            return None
        supplied += pd.Series(flow).interpolate(limit_direction="both").to_numpy()
    relative = pd.DataFrame(misfit[:, layout.pressure] / simulated[:, layout.pressure])
    relative = relative.interpolate(limit_direction="both")
    at_nodes = spread_over_nodes(network, simulated[-1], commands, -1, relative.to_numpy())
    ends = at_nodes[:, network.link_from[layout.pipes]] + at_nodes[:, network.link_to[layout.pipes]]
    packed_kg = (ends / 2 * simulated[:, layout.linepack]).sum(axis=1)
    width = _SMOOTHING_S / np.median(np.diff(commands.seconds))
    return supplied - gaussian_filter1d(np.gradient(packed_kg, commands.seconds), width)


def supply_meters(network: Network, terminal: int | np.integer) -> list[tuple[int, float]]:
    """The states that equal a terminal's injection: its own, and that of its only link."""
    layout, node = layout_of(network), layout_of(network).terminals[terminal]
    found = [(layout.terminal_flow.start + int(terminal), 1.0)]
    links = np.flatnonzero((network.link_from == node) | (network.link_to == node))
    if len(links) == 1:
        leaves, name = network.link_from[links[0]] == node, network.link["id"][links[0]]
        number = slots_of(network).number
        slot = number.get((name, "flow")) or number[name, "inflow" if leaves else "outflow"]
        found.append((slot, 1.0 if leaves else -1.0))
    return found


def carried_on(missing_kg_s: np.ndarray, seconds: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The last day's course repeated, or else the last hours' mean."""
    if seconds[-1] - seconds[0] < _DAY_S:
        ahead = np.full(len(later), missing_kg_s[seconds >= seconds[-1] - 7200].mean())
    else:
        day_before = later - _DAY_S * np.ceil((later - seconds[-1]) / _DAY_S)
        ahead = np.interp(day_before, seconds, missing_kg_s)
    return np.where(later > seconds[-1], ahead, np.interp(later, seconds, missing_kg_s))

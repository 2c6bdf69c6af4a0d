"""How much of what the users were allotted can reach them at their minimum pressure."""

from contextlib import suppress

import numpy as np

from gaszoo.elements.kind import FLOW
from gaszoo.engine.grid import build_grid
from gaszoo.engine.steady import steady_state
from gaszoo.errors import SolveError
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.operations.supply.operation import CELL_KM, lowest_bar

_BISECTIONS = 10
# An allotment that uses up a supply or a capacity exactly would leave the pressure undecided.
_ROOM = 1.001


class Hydraulics:
    """Steady flow to the users, with some links lost.

    Args:
        network: As it is when whole.
        commands: One row, in which the lost sources and devices are already off.
        terminals: The users, as terminals.
        rank: Per user, its priority's place from 0, which is served first.
        lost: Ids of what is out of service.
    """

    def __init__(
        self,
        network: Network,
        commands: Commands,
        terminals: np.ndarray,
        rank: np.ndarray,
        lost: list[str],
    ) -> None:
        nodes = network.nodes
        links = network.links
        nodes["max_supply_kg_s"] *= _ROOM
        links["capacity_kg_s"] *= _ROOM
        is_blocked = (links["kind"] == "pipe") & links["id"].isin(lost)
        self._network = network.replace(nodes, links[~is_blocked])
        self._grid = build_grid(self._network, CELL_KM)
        self._commands = commands
        self._terminals = terminals
        self._nodes = layout_of(network).terminals[terminals]
        self._lowest_bar = lowest_bar(network, self._nodes)
        self._rank = rank

    def shares(self, allotted_kg_s: np.ndarray, most_solved: int) -> np.ndarray:
        """[scenarios, users]: the share that arrives. NaN in a scenario without a steady state.

        If pressure binds anywhere, `most_solved` scenarios are solved, spread evenly by total
        flow, and each of the others takes the shares of the nearest.
        """
        shares = np.full(allotted_kg_s.shape, np.nan)
        with suppress(SolveError):
            highest_kg_s = allotted_kg_s.max(axis=0)
            if not self._is_low(highest_kg_s, self._bar(highest_kg_s)).any():
                return np.ones(allotted_kg_s.shape)
        by_total = np.argsort(allotted_kg_s.sum(axis=1), kind="stable")
        for alike in np.array_split(by_total, min(most_solved, len(by_total))):
            with suppress(SolveError):
                shares[alike] = self._scenario_shares(allotted_kg_s[alike[len(alike) // 2]])
        return shares

    def _bar(self, taken_kg_s: np.ndarray) -> np.ndarray:
        setpoints = self._commands.setpoints[0].copy()
        setpoints[self._terminals, FLOW] = -taken_kg_s
        state = steady_state(self._network, self._grid, setpoints, self._commands.on[0])
        return state.place_bar[: len(self._network.node)]

    def _is_low(self, taken_kg_s: np.ndarray, bar: np.ndarray) -> np.ndarray:
        return (taken_kg_s > 0) & (bar[self._nodes] < self._lowest_bar)

    def _scenario_shares(self, allotted_kg_s: np.ndarray) -> np.ndarray:
        """Only users whose pressure fails are cut, by priority within each region that is low."""
        bar = self._bar(allotted_kg_s)
        is_low = self._is_low(allotted_kg_s, bar)
        shares = np.ones(len(is_low))
        if not is_low.any():
            return shares
        # Some stay low though none of them takes any gas, and must not drag the others to 0.
        is_hopeless = is_low & self._is_low(allotted_kg_s, self._bar(allotted_kg_s * ~is_low))
        if is_hopeless.any():
            return self._scenario_shares(allotted_kg_s * ~is_hopeless) * ~is_hopeless

        network = self._network
        sags = bar < self._lowest_bar[is_low].max()
        region = network.components(sags[network.link_from] & sags[network.link_to])
        region = region[self._nodes[is_low]]
        rank = np.unique(self._rank[is_low], return_inverse=True)[1]
        # A region's level counts the priorities that it serves: at 1.5, one and a half.
        level = np.zeros(region.max() + 1)
        step = rank.max() + 1.0
        while step > 0.5**_BISECTIONS:
            step /= 2
            shares[is_low] = np.clip(level[region] + step - rank, 0, 1)
            taken_kg_s = allotted_kg_s * shares
            fails = self._is_low(taken_kg_s, self._bar(taken_kg_s))[is_low]
            level += step * (np.bincount(region, fails, len(level)) == 0)
        shares[is_low] = np.clip(level[region] - rank, 0, 1)
        return shares

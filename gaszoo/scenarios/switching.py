"""Random switching that an operator would allow (the paper's section 3.1)."""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from gaszoo.engine.density import density_kg_m3
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_SPARE_M_S = 4.0


class Switchgear:
    """Which devices move together and which stay put, read off a network's typical commands.

    - Compressors between the same two headers form a station, and share their set point.
    - A closed valve between those headers is its bypass, open exactly when all units stop.
    - A station with no bypass of either kind keeps running.
    - Other closed valves are normally closed. An open valve with no way round stays open.
    """

    def __init__(self, network: Network, typical: Commands) -> None:
        self.layout = layout = layout_of(network)
        self.typical_on = typical_on = typical.on[0]
        is_valve = np.zeros(len(typical_on), bool)
        is_valve[layout.valves] = True
        plain = layout.devices[layout.valves.start :][typical_on[layout.valves.start :]]
        header = network.components(plain)
        sides = np.sort([header[network.link_from], header[network.link_to]], axis=0)
        pair = np.unique(sides[:, layout.devices], axis=1, return_inverse=True)[1].ravel()

        pairs, self.station = np.unique(pair[layout.compressors], return_inverse=True)
        self.stations = len(pairs)
        self.bypasses = np.flatnonzero(is_valve & ~typical_on & np.isin(pair, pairs))
        self.bypass_station = np.searchsorted(pairs, pair[self.bypasses])
        self.own_bypass = network.link["bypass"][layout.devices[layout.compressors]] != 0
        self.may_stop = np.bincount(self.station, self.own_bypass, self.stations) > 0
        self.may_stop[self.bypass_station] = True
        self.spare_valves = _spare_valves(network, typical)

    def draw(self, rng: np.random.Generator, stop_chance: float, close_chance: float) -> np.ndarray:
        on, units = self.typical_on.copy(), self.layout.compressors
        stopped = (rng.random(self.stations) < stop_chance) & self.may_stop
        on[units] &= ~stopped[self.station]

        # A spare unit may rest, if it has no bypass of its own to short-circuit the others.
        leads = np.zeros(len(self.station), bool)
        running = np.flatnonzero(on[units])
        leads[running[np.unique(self.station[running], return_index=True)[1]]] = True
        on[units] &= leads | self.own_bypass | (rng.random(len(leads)) >= stop_chance)
        on[self.bypasses] = stopped[self.bypass_station]

        on[self.spare_valves] = rng.random(len(self.spare_valves)) >= close_chance
        return on


def _spare_valves(network: Network, typical: Commands) -> np.ndarray:
    """Open valves whose flow has another way round, even if they all close at once.

    Those are the valves outside the heaviest spanning forest, when a pipe weighs what it can
    take over and a valve what it carries.
    """
    layout, link = layout_of(network), network.link
    state = run(network, build_grid(network, math.inf), typical).states[-1]
    on = typical.on[0]
    weight = np.zeros(len(link))
    area_m2 = math.pi / 4 * (link["diameter_mm"][layout.pipes] / 1e3) ** 2
    inlet_bar = state[network.link_from[layout.pipes]]
    weight[layout.pipes] = area_m2 * density_kg_m3(network.gas, inlet_bar) * _SPARE_M_S
    weight[layout.devices[layout.regulators.stop :]] = math.inf
    valves = layout.devices[layout.valves]
    weight[valves] = (np.abs(state[layout.device_flow][layout.valves]) + 1e-6) * on[layout.valves]

    heaviest = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    ends = np.sort([network.link_from[heaviest], network.link_to[heaviest]], axis=0)
    ends, rank = np.unique(ends, axis=1, return_index=True)
    graph = coo_array((rank + 1.0, tuple(ends)), shape=(len(network.node),) * 2)
    forest = heaviest[minimum_spanning_tree(graph).data.astype(int) - 1]
    return layout.valves.start + np.flatnonzero(on[layout.valves] & ~np.isin(valves, forest))

"""How a state would differ if friction or the terminals' flows were a little different.

Each link passes more gas in proportion to the change of its end pressures, and each node stores
half of its pipes' gas. That is far coarser than the solver, and is meant for spreads alone.
"""

from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.sparse.linalg import splu

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.intake.consistency import links_of
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

_FIRM_KG_S_BAR = 1e7
_LOOSE_KG_S_BAR = 1e-9
_HELD_WITHIN_BAR = 1e-3
_LEVEL_WITHIN = 1e-6
# A pipe at rest would pass any flow, so it is taken to carry this share of the largest.
_LEAST_FLOW_SHARE = 1e-3


class Linearised:
    """One implicit step of small changes about a state.

    Causes are [pipes and then terminals, cases]: the change of the logarithm of each pipe's
    friction, and of each terminal's injection in kg/s.

    Args:
        network: What the state is of.
        friction: Per pipe, the model's over the file's.
        state: One row [S], as the model solved it.
        setpoints: Its commands [actuators, channels].
        span_s: How long the causes have acted.
    """

    def __init__(
        self,
        network: Network,
        friction: np.ndarray,
        state: np.ndarray,
        setpoints: np.ndarray,
        span_s: float,
    ) -> None:
        layout = layout_of(network)
        self._layout = layout
        nodes = len(network.node)
        bar = state[layout.pressure]
        terminals = len(layout.terminals)
        is_held = np.abs(setpoints[:terminals, PRESSURE] - bar[layout.terminals]) < _HELD_WITHIN_BAR
        flow_kg_s = (state[layout.inflow] + state[layout.outflow]) / 2
        by_from, by_to = _conductances(network, friction, state, setpoints)

        # Paths are the pipes, the devices and the terminals.
        links = np.r_[layout.pipes, layout.devices]
        ends = np.r_[network.link_from[links], network.link_to[links], layout.terminals]
        paths = np.r_[: len(links), : len(links) + terminals]
        shape = len(links) + terminals, nodes
        slopes = np.r_[by_from, -by_to, -_FIRM_KG_S_BAR * is_held]
        self._flow_by_bar = csr_array((slopes, (paths, ends)), shape)
        self._flow_by_cause = np.r_[-flow_kg_s / 2, ~is_held]
        self._path_of_cause = np.r_[: len(layout.pipes), len(links) : shape[0]]
        self._gain = _gain_by_flow(network)

        pipe_ends = np.r_[network.link_from[layout.pipes], network.link_to[layout.pipes]]
        kg_per_bar = np.tile(state[layout.linepack] / bar[pipe_ends].reshape(2, -1).sum(axis=0), 2)
        pipes = np.tile(np.arange(len(layout.pipes)), 2)
        self._pack_by_bar = csr_array((kg_per_bar, (pipes, pipe_ends)), (len(layout.pipes), nodes))
        self._pipe_ends = pipe_ends
        # What an end stores adds to the flow at the from end, and is lacking at the to end.
        self._end_flow_by_bar = kg_per_bar / span_s * np.repeat([1, -1], len(layout.pipes))
        self._storing = np.bincount(pipe_ends, kg_per_bar, nodes) / span_s + _LOOSE_KG_S_BAR
        self._solver = splu((diags_array(self._storing) - self._gain @ self._flow_by_bar).tocsc())

    def changes(self, causes: np.ndarray, before_bar: np.ndarray | float = 0.0) -> np.ndarray:
        """[S, cases], from the changes of pressure [nodes, cases] that the span began with."""
        flows = np.zeros((self._flow_by_bar.shape[0], causes.shape[1]))
        flows[self._path_of_cause] = self._flow_by_cause[:, None] * causes
        bar = self._solver.solve(self._gain @ flows + self._storing[:, None] * before_bar)
        flows += self._flow_by_bar @ bar
        in_pipes, elsewhere = np.split(flows, [len(self._layout.pipes)])
        stored = self._end_flow_by_bar[:, None] * (bar - before_bar)[self._pipe_ends]
        at_ends = np.vstack([in_pipes, in_pipes]) + stored
        # Inventory and fuel are taken not to change.
        unmoved = np.zeros((self._layout.fuel.stop - self._layout.inventory.start, bar.shape[1]))
        return np.vstack([bar, at_ends, self._pack_by_bar @ bar, unmoved, elsewhere])

    def sensitivities(self, slots: np.ndarray) -> np.ndarray:
        """[slots, causes] of these pressures and flows, from a span that began with no change."""
        layout = self._layout
        is_flow = slots >= layout.pressure.stop
        pipes = np.arange(len(layout.pipes))
        derived = np.zeros(layout.derived.stop - layout.derived.start, int)
        paths = np.r_[pipes, pipes, derived, len(pipes) : self._flow_by_bar.shape[0]]
        path = paths[slots[is_flow] - layout.pressure.stop]
        by_bar = np.zeros((len(slots), layout.pressure.stop))
        by_bar[~is_flow, slots[~is_flow]] = 1.0
        by_bar[is_flow] = self._flow_by_bar[path].toarray()
        at_end = np.flatnonzero(is_flow & (slots < layout.outflow.stop))
        end = slots[at_end] - layout.inflow.start
        by_bar[at_end, self._pipe_ends[end]] += self._end_flow_by_bar[end]
        by_flow = (self._gain.T @ self._solver.solve(by_bar.T, "T")).T
        by_flow[is_flow, path] += 1.0
        return by_flow[:, self._path_of_cause] * self._flow_by_cause


@lru_cache(maxsize=8)
def _gain_by_flow(network: Network) -> csr_array:
    """[nodes, paths]"""
    layout = layout_of(network)
    links = np.r_[layout.pipes, layout.devices]
    paths = len(links) + len(layout.terminals)
    ends = np.r_[network.link_from[links], network.link_to[links], layout.terminals]
    signs = np.r_[-np.ones(len(links)), np.ones(paths)]
    cells = ends, np.r_[: len(links), :paths]
    return coo_array((signs, cells), (len(network.node), paths)).tocsr()


def _conductances(
    network: Network, friction: np.ndarray, state: np.ndarray, setpoints: np.ndarray
) -> np.ndarray:
    """[2, pipes and then devices]: kg/s more per bar at the from end, and less at the to end."""
    layout = layout_of(network)
    bar = state[layout.pressure]
    pipes = layout.pipes
    ends_bar = bar[np.stack([network.link_from[pipes], network.link_to[pipes]])]
    bore_m = network.link["diameter_mm"][pipes] / 1e3
    volume_m3 = np.pi / 4 * bore_m**2 * 1e3 * network.link["length_km"][pipes]
    carried_kg_s = np.abs(state[layout.inflow] + state[layout.outflow]) / 2
    carried_kg_s += _LEAST_FLOW_SHARE * carried_kg_s.max(initial=1e-6)
    bar_per_kg_s = 2 * friction * links_of(network).resistance * carried_kg_s * volume_m3
    bar_per_kg_s /= state[layout.linepack] + 1e-12
    of_pipes = ends_bar / ends_bar.mean(axis=0) / (bar_per_kg_s + 1 / _FIRM_KG_S_BAR)

    from_bar = bar[network.link_from[layout.devices]]
    to_bar = bar[network.link_to[layout.devices]]
    passed_kg_s = np.abs(state[layout.device_flow])
    drop_bar = np.abs(from_bar - to_bar)
    is_level = drop_bar < _LEVEL_WITHIN * from_bar
    # This is also nothing for whatever is shut.
    resisted = np.where(is_level, _FIRM_KG_S_BAR, passed_kg_s / (2 * drop_bar + 1e-12))
    of_devices = np.stack([resisted, resisted])

    controls = slice(layout.regulators.stop)
    wanted = setpoints[layout.actuators_of(slice(0, controls.stop))]
    works = ~is_level[controls] & (passed_kg_s[controls] > 1e-9)
    holds_bar = works & (np.abs(wanted[:, PRESSURE] - to_bar[controls]) < _HELD_WITHIN_BAR)
    holds_flow = works & np.isclose(wanted[:, FLOW], passed_kg_s[controls], rtol=1e-3)
    # A compressor that holds no pressure is on its ratio, or on a limit that acts much as one.
    ratio = (to_bar / from_bar)[controls]
    is_firm = holds_bar | (works & (ratio > 1))
    firm = _FIRM_KG_S_BAR * np.stack([ratio * ~holds_bar, np.ones_like(ratio)])
    of_devices[:, controls] = np.where(is_firm, firm, of_devices[:, controls] * ~holds_flow)
    return np.hstack([of_pipes, of_devices])

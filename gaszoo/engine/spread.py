"""From a misfit at a few meters to a correction of the whole network."""

import numpy as np
from scipy.sparse import block_array, coo_array, diags_array, eye_array
from scipy.sparse.linalg import splu

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_HELD_WITHIN_BAR = 1e-3
_IDLE_KG_S = 1e-4
_APART = 1e-6
_FIRM = 1e4


def spread_over_nodes(
    network: Network, state: np.ndarray, commands: Commands, row: int, misfit: np.ndarray
) -> np.ndarray:
    """Fill the NaN columns of `misfit` [rows, nodes], given the `state` at one row of commands.

    A model's error builds up where pressure drops, and vanishes where a control holds it.
    """
    layout, bar = layout_of(network), state[: len(network.node)]
    controlled = np.r_[layout.terminals, network.link_to[layout.devices[: layout.regulators.stop]]]
    holding = np.abs(commands.setpoints[row, :, PRESSURE] - bar[controlled]) < _HELD_WITHIN_BAR
    # Gas that is trapped behind an idle control may be at any higher pressure.
    flows = state[layout.device_flow][: layout.regulators.stop]
    holding[len(layout.terminals) :] &= ~(np.abs(flows) < _IDLE_KG_S)
    filled = misfit.copy()
    filled[:, controlled[holding]] = 0.0
    given = ~np.isnan(filled[0])
    if given.all():
        return filled

    drop = np.abs(bar[network.link_from] - bar[network.link_to]) / bar[network.link_from]
    conductance = 1 / (drop + 1e-4 * np.fmax(network.link["length_km"], 1e-2))
    parted = ~commands.on[row]
    parted[: layout.regulators.stop] = drop[layout.devices[: layout.regulators.stop]] > 1e-4
    conductance[layout.devices[parted]] = _APART
    edges = coo_array((conductance, (network.link_from, network.link_to)), shape=(len(given),) * 2)
    adjacency = (edges + edges.T).tocsr()
    laplacian = (diags_array(adjacency.sum(axis=1) + 100 * _APART) - adjacency).tocsr()[~given]
    pull = laplacian[:, given] @ filled[:, given].T
    filled[:, ~given] = -splu(laplacian[:, ~given].tocsc()).solve(pull).T
    return filled


def spread_over_flows(
    network: Network, state: np.ndarray, commands: Commands, misfit: np.ndarray
) -> np.ndarray:
    """The smallest change of flows that keeps every node balanced and meets the misfit.

    `misfit` [rows, S] is in kg/s and NaN where there is no meter. Commanded flows, shut links
    and the gas in each pipe stay as they are.
    """
    layout, nodes, links = layout_of(network), len(network.node), len(network.link)
    every = np.arange(layout.states)
    slots = np.r_[every[layout.inflow], every[layout.outflow], every[layout.device_flow.start :]]
    path = np.r_[
        layout.pipes, layout.pipes, layout.devices, links + np.arange(len(layout.terminals))
    ]
    paths = links + len(layout.terminals)
    size = np.bincount(path, np.abs(state[slots]), paths)
    size[links:] *= np.isnan(commands.setpoints[-1, : len(layout.terminals), FLOW])
    freedom = size + 1e-9

    metered = ~np.isnan(misfit[0, slots])
    reading = eye_array(paths, format="csr")[path[metered]]
    ends = np.r_[network.link_from, network.link_to, layout.terminals]
    signs = np.r_[-np.ones(links), np.ones(paths)]
    balance = coo_array((signs, (ends, np.r_[:links, :paths])), shape=(nodes, paths))
    rules = block_array([[balance], [reading]]).tocsr()
    slack = np.r_[np.full(nodes, 1e-10), freedom[path[metered]] / _FIRM + 1e-3]
    system = rules @ diags_array(freedom) @ rules.T + diags_array(slack)
    wanted = np.hstack([np.zeros((len(misfit), nodes)), misfit[:, slots[metered]]])
    change = freedom[:, None] * (rules.T @ splu(system.tocsc()).solve(wanted.T))
    spread = np.zeros_like(misfit)
    spread[:, slots] = change[path].T
    return spread

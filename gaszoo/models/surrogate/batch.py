"""The tensors that a surrogate network is given: a graph, its recent states and its commands."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gaszoo.elements.kind import FLOW, PRESSURE, RATIO
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

NODE_KINDS = ("source", "user", "junction")
LINK_KINDS = ("pipe", "compressor", "regulator", "resistor", "valve", "short_pipe")


class NetworkStates(NamedTuple):
    """Nodes and links are in the order of the network's tables."""

    pressure_bar: Tensor  # [B, rows, nodes]
    flow_kg_s: Tensor  # [B, rows, links, 2] at the `from` end, then at the `to` end


class _Unmoved:
    """Lightning casts and moves what it finds in tuples and dataclasses, but not in here."""

    def __init__(self, window: Window) -> None:
        self.window = window


class NetworkBatch(NamedTuple):
    """B cases on one network, with H rows of history and T rows to forecast. Nothing is scaled.

    Attributes:
        edge_index: [2, links] Each link's `from` and `to` node, as torch-geometric has it.
        nodes: [nodes, 4] Is a source, is a user, is a junction, and elevation in km.
        links: [links, 8] Is a pipe, compressor, regulator, resistor, valve or short pipe, then a
            pipe's length in km and diameter in m.
        hours: [H + T] Each row's time after the history's last row.
        node_commands: [B, H + T, nodes, 2] Set pressure in bar, and injection in kg/s, which is
            negative at users. Each is 0 where it is not commanded.
        link_commands: [B, H + T, links, 4] Is open or running from this row on, set outlet
            pressure in bar, set flow in kg/s, and set ratio. Each is 0 where it is not commanded.
        history: The states of the H rows.
        truth: The states of the T rows, except in a forecast.
        topology: Equal for networks with the same elements, in the same order and places.
    """

    edge_index: Tensor
    nodes: Tensor
    links: Tensor
    hours: Tensor
    node_commands: Tensor
    link_commands: Tensor
    history: NetworkStates
    truth: NetworkStates | None
    topology: str
    arrays: _Unmoved

    @property
    def window(self) -> Window:
        """The same cases as the solver takes them: in double precision, with the `Network`."""
        return self.arrays.window

    def shortened(self, steps: int) -> "NetworkBatch":
        """With only the first `steps` rows to forecast."""
        rows = HISTORY_ROWS + steps
        return self._replace(
            hours=self.hours[:rows],
            node_commands=self.node_commands[:, :rows],
            link_commands=self.link_commands[:, :rows],
            truth=self.truth and NetworkStates(*(part[:, :steps] for part in self.truth)),
            arrays=_Unmoved(self.window.shortened(steps)),
        )


def batch_of(window: Window) -> NetworkBatch:
    network = window.network
    return NetworkBatch(
        *_graph(network),
        _tensor((window.seconds - window.seconds[HISTORY_ROWS - 1]) / 3600),
        *_commands(window),
        split_states(network, _tensor(window.history)),
        None if window.truth is None else split_states(network, _tensor(window.truth)),
        network.topology.hex(),
        _Unmoved(window),
    )


def split_states(network: Network, rows: Tensor) -> NetworkStates:
    """From rows of states [B, rows, S] in the order of `Layout`."""
    layout = layout_of(network)
    every = np.arange(layout.states)
    ends = np.empty((len(network.link), 2), int)
    ends[layout.pipes] = np.column_stack([every[layout.inflow], every[layout.outflow]])
    ends[layout.devices] = every[layout.device_flow, None]
    return NetworkStates(rows[..., layout.pressure], rows[..., torch.from_numpy(ends)])


def joined_states(network: Network, states: NetworkStates) -> Tensor:
    """Rows of states [B, rows, S] on the CPU. Those that a surrogate is not scored on are NaN."""
    layout = layout_of(network)
    pressure_bar, flow_kg_s = (part.cpu().double() for part in states)
    rows = pressure_bar.new_full((*pressure_bar.shape[:2], layout.states), torch.nan)
    rows[..., layout.pressure] = pressure_bar
    rows[..., layout.inflow] = flow_kg_s[:, :, layout.pipes, 0]
    rows[..., layout.outflow] = flow_kg_s[:, :, layout.pipes, 1]
    compressors = layout.devices[layout.compressors]
    rows[..., layout.device_flow][..., layout.compressors] = flow_kg_s[:, :, compressors].mean(-1)
    return rows


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # what a forecast caches must serve a later training
def _graph(network: Network) -> tuple[Tensor, Tensor, Tensor]:
    node, link = network.node, network.link
    nodes = [*(node["kind"] == kind for kind in NODE_KINDS), node["elevation_m"] / 1e3]
    is_pipe = link["kind"] == "pipe"
    sizes = is_pipe * link["length_km"], is_pipe * link["diameter_mm"] / 1e3
    links = [*(link["kind"] == kind for kind in LINK_KINDS), *sizes]
    edge_index = torch.tensor(np.stack([network.link_from, network.link_to]), dtype=torch.int64)
    return edge_index, _tensor(np.column_stack(nodes)), _tensor(np.column_stack(links))


def _commands(window: Window) -> tuple[Tensor, Tensor]:
    network = window.network
    layout = layout_of(network)
    terminals = len(layout.terminals)
    at_nodes = np.zeros((*window.on.shape[:2], len(network.node), 2), np.float32)
    at_nodes[:, :, layout.terminals] = window.setpoints[:, :, :terminals, [PRESSURE, FLOW]]
    at_links = np.zeros((*window.on.shape[:2], len(network.link), 4), np.float32)
    at_links[:, :, layout.pipes, 0] = 1
    at_links[:, :, layout.devices, 0] = window.on
    controlled = layout.devices[: layout.actuators - terminals]
    at_links[:, :, controlled, 1:] = window.setpoints[:, :, terminals:, [PRESSURE, FLOW, RATIO]]
    # At a compressor that channel holds the air's temperature.
    at_links[:, :, layout.devices[layout.compressors], 1 + FLOW] = 0.0
    return _tensor(at_nodes), _tensor(at_links)


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).nan_to_num_(0.0)

"""The paper's graph, in which every element is a node with a type and that type's features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gaszoo.models.surrogate.batch import LINK_KINDS, NODE_KINDS, NetworkBatch, NetworkStates

# By type: the states that are forecast, and the commands.
TYPES = {
    "source": (("pressure",), ("set_pressure", "supply")),
    "user": (("pressure",), ("demand",)),
    "junction": (("pressure",), ()),
    "pipe": (("inflow", "outflow"), ()),
    "compressor": (("flow",), ("running", "set_outlet_pressure", "set_ratio")),
    "regulator": ((), ("open", "set_outlet_pressure", "set_flow")),
    "valve": ((), ("open",)),
}
# Where a feature is among those that a batch gives each node or link.
_STATE_PLACES = {"pressure": 0, "inflow": 0, "outflow": 1, "flow": 0}
_COMMAND_PLACES = {"set_pressure": 0, "supply": 1, "demand": 1}
_COMMAND_PLACES |= {
    "running": 0,
    "open": 0,
    "set_outlet_pressure": 1,
    "set_flow": 2,
    "set_ratio": 3,
}


class Graph(NamedTuple):
    """Graph nodes are in the order of TYPES. Short pipes and resistors are plain edges."""

    nodes: int  # the network's
    links: int
    elements: np.ndarray  # each graph node's place among the network's nodes, then links
    counts: list[int]
    edges: Tensor  # [2, edges], both ways and with loops
    edge_weights: Tensor
    state_places: Tensor  # among the nodes' states and then the links', flattened
    command_places: Tensor


@torch.inference_mode(False)  # what a forecast keeps must serve a later training
def graph_of(batch: NetworkBatch) -> Graph:
    """On the batch's device."""
    nodes = len(batch.nodes)
    kinds = np.r_[_kinds(batch.nodes, NODE_KINDS), _kinds(batch.links, LINK_KINDS)]
    groups = [np.flatnonzero(kinds == kind) for kind in TYPES]
    elements = np.concatenate(groups)

    def places(part: int, named: dict[str, int], per_node: int, per_link: int) -> Tensor:
        sizes = np.where(np.arange(len(kinds)) < nodes, per_node, per_link)
        first = np.cumsum(sizes) - sizes
        found = [first[e] + named[name] for e in elements for name in TYPES[kinds[e]][part]]
        return batch.edge_index.new_tensor(np.array(found))

    edges = batch.edge_index.new_tensor(_edges(batch, elements))
    edges, edge_weights = gcn_norm(edges, num_nodes=len(elements), dtype=batch.nodes.dtype)
    return Graph(
        nodes=nodes,
        links=len(batch.links),
        elements=elements,
        counts=[len(group) for group in groups],
        edges=edges,
        edge_weights=edge_weights,
        state_places=places(0, _STATE_PLACES, 1, 2),
        command_places=places(
            1, _COMMAND_PLACES, batch.node_commands.shape[-1], batch.link_commands.shape[-1]
        ),
    )


def _kinds(features: Tensor, names: tuple[str, ...]) -> np.ndarray:
    """An element that is none of these has no name."""
    flags = features[:, : len(names)].bool().cpu().numpy()
    return np.where(flags.any(axis=1), np.array(names)[flags.argmax(axis=1)], "")


def _edges(batch: NetworkBatch, elements: np.ndarray) -> np.ndarray:
    place = np.full(len(batch.nodes) + len(batch.links), -1)
    place[elements] = np.arange(len(elements))
    start, end = place[batch.edge_index.cpu().numpy()]
    link = place[len(batch.nodes) :]
    typed = link >= 0
    edges = np.hstack(
        [[start[typed], link[typed]], [link[typed], end[typed]], [start[~typed], end[~typed]]]
    )
    edges = edges[:, (edges >= 0).all(axis=0)]
    return np.hstack([edges, edges[::-1]])


def graph_states(graph: Graph, batch: NetworkBatch) -> Tensor:
    """[B, rows, n], as far as they are known."""
    known = [batch.history] if batch.truth is None else [batch.history, batch.truth]
    rows = [torch.cat([part.pressure_bar, part.flow_kg_s.flatten(2)], dim=2) for part in known]
    return torch.cat(rows, dim=1)[..., graph.state_places]


def graph_commands(graph: Graph, batch: NetworkBatch) -> Tensor:
    """[B, H + T, n] behind each row's states. A set point that is not in use is NaN."""
    on = batch.link_commands[..., :1]
    # A switch acts on the row after its own.
    on = torch.cat([on[:, :1], on[:, :-1]], dim=1)
    at_links = torch.cat([on, _in_use(batch.link_commands[..., 1:], flow_place=1)], dim=-1)
    at_nodes = _in_use(batch.node_commands, flow_place=1)
    return torch.cat([at_nodes.flatten(2), at_links.flatten(2)], dim=2)[..., graph.command_places]


def _in_use(setpoints: Tensor, flow_place: int) -> Tensor:
    """Only a flow can be commanded to be 0, and it is so when nothing else is commanded."""
    is_used = setpoints != 0
    is_used[..., flow_place] |= ~is_used.any(dim=-1)
    return setpoints.where(is_used, torch.nan)


def network_states(graph: Graph, values: Tensor) -> NetworkStates:
    """The reverse of `graph_states`. What the paper does not forecast is NaN."""
    rows = values.new_full((*values.shape[:2], graph.nodes + 2 * graph.links), torch.nan)
    rows[..., graph.state_places] = values
    flows = rows[..., graph.nodes :].unflatten(2, (graph.links, 2))
    # A compressor has one flow, which is that at both of its ends.
    return NetworkStates(rows[..., : graph.nodes], flows.where(~flows.isnan(), flows[..., :1]))

"""How the series of a demand table lie in a network."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.errors import InputError, name_some, suggest
from gaszoo.intake.columns import slots_of
from gaszoo.models.demand.columns import series_of
from gaszoo.network.network import Network

_NEIGHBOURS = 3


def user_nodes(network: Network, columns: list[str]) -> np.ndarray:
    users = network.node.of_kind("user")
    ids = [slots_of(network).split(name)[0] or series_of(name) for name in columns]
    found = pd.Index(network.node["id"][users], dtype=object).get_indexer(
        pd.Index(ids, dtype=object)
    )
    if (found < 0).any():
        absent = np.array(ids)[found < 0]
        raise InputError(
            f"the network has no user "
            f"{name_some(absent)}.{suggest(absent[0], network.node['id'][users])}"
        )
    return users[found]


def _graph(network: Network) -> coo_array:
    km = np.fmax(network.link["length_km"], 1e-3)
    return coo_array((km, (network.link_from, network.link_to)), shape=(len(network.node),) * 2)


def nearest_users(network: Network, columns: list[str]) -> np.ndarray | None:
    """[series, n]: the others that are nearest along the pipes."""
    nodes, graph = user_nodes(network, columns), _graph(network).tocsr()
    if len(nodes) < 2:
        return None
    found = []
    for some in np.array_split(np.arange(len(nodes)), len(nodes) // 256 + 1):
        km = dijkstra(graph, directed=False, indices=nodes[some])[:, nodes]
        km[np.arange(len(some)), some] = np.nan
        found.append(np.argsort(km, axis=1)[:, : min(_NEIGHBOURS, len(nodes) - 1)])
    return np.vstack(found)


def downstream_edges(network: Network | None, columns: list[str]) -> np.ndarray:
    """[2, edges] to each series from the one upstream, or from the sources, numbered last."""
    upstream = np.full(len(columns), len(columns))
    if network is not None:
        nodes, sources = user_nodes(network, columns), network.node.of_kind("source")
        before = dijkstra(_graph(network), False, sources, return_predecessors=True, min_only=True)[
            1
        ]
        series = dict(zip(nodes.tolist(), range(len(nodes)), strict=True))
        for number, node in enumerate(before[nodes].tolist()):
            while node >= 0 and node not in series:
                node = before[node]
            upstream[number] = series.get(node, len(columns))
    return np.stack([upstream, np.arange(len(columns))])

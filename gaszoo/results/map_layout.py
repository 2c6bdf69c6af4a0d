"""Where to draw a network's nodes."""

from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.network.network import Network

_PIVOTS = 30
_MOST_RELAXED = 400
_RELAXING_STEPS = 150


@lru_cache(maxsize=4)
def positions(network: Network) -> np.ndarray:
    """[nodes, 2]: the stated coordinates, or else a layout from distances along the links."""
    place = np.column_stack([network.node["x"], network.node["y"]])
    if not np.isnan(place).any() and np.ptp(place, axis=0).any():
        return place
    length = np.sqrt(np.fmax(network.link["length_km"], 1e-3))
    length = np.maximum(length, 0.3 * length.mean())
    ends = network.link_from, network.link_to
    graph = coo_array((length, ends), shape=(len(place),) * 2).tocsr()
    place = _from_pivots(graph)
    return _relaxed(graph, place) if 2 < len(place) <= _MOST_RELAXED else place


def _distances(graph: csr_array, nodes: np.ndarray) -> np.ndarray:
    distance = dijkstra(graph, directed=False, indices=nodes)
    return np.minimum(distance, 1.2 * distance[np.isfinite(distance)].max())


def _from_pivots(graph: csr_array) -> np.ndarray:
    """Multidimensional scaling of the distances to a few nodes."""
    pivots = np.unique(np.linspace(0, graph.shape[0] - 1, _PIVOTS).astype(int))
    squared = _distances(graph, pivots) ** 2
    squared -= squared.mean(axis=0)
    squared -= squared.mean(axis=1, keepdims=True)
    directions, strengths, _ = np.linalg.svd(squared.T, full_matrices=False)
    return directions[:, :2] * np.sqrt(strengths[:2])


def _relaxed(graph: csr_array, place: np.ndarray) -> np.ndarray:
    """Stress majorisation, which parts the branches that scaling lays on top of each other."""
    wanted = _distances(graph, np.arange(len(place)))
    weight = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    inverse = np.linalg.pinv(np.diag(weight.sum(axis=1)) - weight, hermitian=True)
    place = place + np.random.default_rng(0).normal(0, 0.01 * place.std(), place.shape)
    for _ in range(_RELAXING_STEPS):
        apart = np.hypot(*(place[:, None] - place).T)
        pull = weight * wanted / np.maximum(apart, 1e-9)
        place = inverse @ (pull.sum(axis=1)[:, None] * place - pull @ place)
    # The longest side lies across the page.
    return place @ np.linalg.svd(place, full_matrices=False)[2].T

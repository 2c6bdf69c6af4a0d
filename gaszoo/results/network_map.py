"""A drawing of a network."""

from collections.abc import Mapping

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gaszoo.network.network import Network
from gaszoo.results.plots import plain

_MOST_LABELS = 30
_PIVOTS = 30
_NODE_MARKERS = {"source": ("s", 2.2), "user": ("o", 1.4), "junction": ("o", 0.35)}
_DEVICE_MARKERS = {
    "compressor": ("^", "tab:red"),
    "regulator": ("v", "tab:blue"),
    "valve": ("x", "0.2"),
}


def map_figure(
    network: Network,
    values: np.ndarray,
    label: str,
    notes: Mapping[str, str] | None = None,
    colours: str = "viridis",
    span: tuple[float, float] | None = None,
) -> Figure:
    """The nodes in `notes` are ringed and captioned."""
    figure = pyplot.figure(figsize=(10, 6.5), layout="constrained")
    axes = figure.add_subplot()
    place = dict(
        zip(
            network.node["id"],
            draw_network(axes, network, values, label, colours, span),
            strict=True,
        )
    )
    for node, note in (notes or {}).items():
        axes.plot(*place[node], "o", color="tab:red", fillstyle="none", markersize=17, zorder=4)
        axes.annotate(
            plain(note),
            place[node],
            (0, -21),
            textcoords="offset points",
            ha="center",
            color="tab:red",
        )
    return figure


def draw_network(
    axes: Axes,
    network: Network,
    values: np.ndarray,
    label: str,
    colours: str = "viridis",
    span: tuple[float, float] | None = None,
) -> np.ndarray:
    """Colour each node by its value, and return where the nodes are."""
    place, (low, high) = _positions(network), span or (np.nanmin(values), np.nanmax(values))
    segments = np.stack([place[network.link_from], place[network.link_to]], axis=1)
    size = float(np.clip(2500 / len(place), 4, 60))
    widths = np.nan_to_num(network.link["diameter_mm"], nan=400) / 250 * (size / 60) ** 0.3
    axes.add_collection(LineCollection(list(segments), colors="0.7", linewidths=widths, zorder=1))
    for kind, (marker, scale) in _NODE_MARKERS.items():
        rows = network.node.of_kind(kind)
        dots = axes.scatter(
            place[rows, 0],
            place[rows, 1],
            s=size * scale,
            c=values[rows],
            marker=marker,
            cmap=pyplot.get_cmap(colours).with_extremes(bad="0.85"),
            plotnonfinite=True,
            zorder=3,
            vmin=low,
            vmax=high,
            edgecolors="0.2",
            linewidths=0.4,
        )
        if kind != "junction":
            axes.scatter([], [], 40, "0.6", marker=marker, label=kind)
    for kind, (marker, colour) in _DEVICE_MARKERS.items():
        middles = segments[network.link.of_kind(kind)].mean(axis=1)
        if len(middles):
            axes.scatter(
                middles[:, 0], middles[:, 1], size, colour, marker=marker, label=kind, zorder=2
            )
    terminals = network.node.of_kind("source", "user")
    for row in terminals if len(terminals) <= _MOST_LABELS else ():
        name = plain(network.node["id"][row])
        axes.annotate(name, place[row], (0, 9), textcoords="offset points", ha="center", fontsize=9)
    axes.figure.colorbar(dots, ax=axes, label=label, shrink=0.8)
    axes.legend(frameon=False, ncols=5, loc="upper center", bbox_to_anchor=(0.5, 0), fontsize=9)
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    axes.set_axis_off()
    return place


def _positions(network: Network) -> np.ndarray:
    """The stated coordinates, or else a layout from distances to a few nodes (pivot MDS)."""
    place = np.column_stack([network.node["x"], network.node["y"]])
    if not np.isnan(place).any() and np.ptp(place, axis=0).any():
        return place
    length = np.sqrt(np.fmax(network.link["length_km"], 1e-3))
    length = np.maximum(length, 0.3 * length.mean())
    graph = coo_array((length, (network.link_from, network.link_to)), shape=(len(place),) * 2)
    pivots = np.unique(np.linspace(0, len(place) - 1, _PIVOTS).astype(int))
    distance = dijkstra(graph, directed=False, indices=pivots)
    squared = np.minimum(distance, 1.2 * distance[np.isfinite(distance)].max()) ** 2
    squared -= squared.mean(axis=0)
    squared -= squared.mean(axis=1, keepdims=True)
    directions, strengths, _ = np.linalg.svd(squared.T, full_matrices=False)
    return directions[:, :2] * np.sqrt(strengths[:2])

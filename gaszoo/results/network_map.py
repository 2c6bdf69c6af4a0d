"""A drawing of a network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from gaszoo.network.network import Network
from gaszoo.results.map_layout import positions
from gaszoo.results.plots import plain

_MOST_LABELS = 40
# On a larger map, outlines, valves and meters would hide the colours.
_MOST_DETAILED_NODES = 500
_NODE_MARKERS = {"source": ("s", 2.2), "user": ("o", 1.4), "junction": ("o", 0.35)}
_DEVICE_MARKERS = {
    "compressor": ("^", "tab:purple"),
    "regulator": ("v", "tab:blue"),
    "valve": ("x", "0.2"),
}
_NAME_POINTS = 9
_CAPTION_POINTS = 10
# Where a caption may go, in points from its ring, nearest first.
_CAPTION_PLACES = [
    (across, side * up) for up in (26, 46, 66, 86) for across in (0, 70, -70) for side in (-1, 1)
]


def map_figure(
    network: Network,
    values: np.ndarray,
    label: str,
    notes: Mapping[str, str] | None = None,
    colours: str = "viridis",
    span: tuple[float, float] | None = None,
) -> Figure:
    """The nodes or links in `notes` are ringed and captioned."""
    figure, axes = pyplot.subplots(figsize=(10, 6.5), layout="constrained")
    draw_network(axes, network, values, label, colours, Normalize(*span) if span else None)
    caption(axes, network, notes or {}, "tab:red")
    return figure


def draw_network(
    axes: Axes,
    network: Network,
    values: np.ndarray | None = None,
    label: str = "",
    colours: str = "viridis",
    scale: Normalize | None = None,
) -> Colorbar | None:
    """Colour each node by its value, if there are values, and return their colour bar."""
    place = positions(network)
    segments = np.stack([place[network.link_from], place[network.link_to]], axis=1)
    size = _marker_size(network)
    is_detailed = len(place) <= _MOST_DETAILED_NODES
    widths = np.nan_to_num(network.link["diameter_mm"], nan=400) / 250 * (size / 60) ** 0.3
    axes.add_collection(LineCollection(list(segments), colors="0.7", linewidths=widths, zorder=1))
    shown = np.full(len(place), np.nan) if values is None else values
    if scale is None:
        scale = Normalize(0, 1) if values is None else Normalize(np.nanmin(shown), np.nanmax(shown))
    for kind, (marker, factor) in _NODE_MARKERS.items():
        rows = network.node.of_kind(kind)
        dots = axes.scatter(
            place[rows, 0],
            place[rows, 1],
            s=size * factor,
            c=shown[rows],
            marker=marker,
            cmap=pyplot.get_cmap(colours).with_extremes(bad="0.85"),
            norm=scale,
            plotnonfinite=True,
            zorder=3,
            edgecolors="0.2",
            linewidths=0.4 * is_detailed,
        )
        if kind != "junction":
            axes.scatter([], [], 40, "0.6", marker=marker, label=kind)
    for kind, (marker, colour) in _DEVICE_MARKERS.items():
        middles = segments[network.link.of_kind(kind)].mean(axis=1)
        if len(middles) and (is_detailed or kind != "valve"):
            # A device has no length, so its nodes would hide one of their size.
            factor = 1 if kind == "valve" else 2.5
            _mark(axes, middles, s=factor * size, c=colour, marker=marker, zorder=2)
            axes.scatter([], [], 40, colour, marker=marker, label=kind)
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    axes.set_axis_off()
    _name_terminals(axes, network)
    _legend(axes)
    return None if values is None else axes.figure.colorbar(dots, ax=axes, label=label, shrink=0.8)


def caption(axes: Axes, network: Network, notes: Mapping[str, str], colour: str) -> None:
    """Ring the nodes or links in `notes`, and put each one's text where it hides least."""
    place = positions(network)
    middles = (place[network.link_from] + place[network.link_to]) / 2
    spots = dict(zip(network.link["id"], middles, strict=True))
    spots |= dict(zip(network.node["id"], place, strict=True))
    placed = [(spots[element], note) for element, note in notes.items() if element in spots]
    for spot, _ in placed:
        axes.plot(*spot, "o", color=colour, fillstyle="none", markersize=17, mew=1.8, zorder=7)
    for spot, note in placed:
        axes.annotate(
            plain(note),
            spot,
            _free_offset(axes, network, spot, note),
            textcoords="offset points",
            ha="center",
            va="center",
            color=colour,
            fontsize=_CAPTION_POINTS,
            bbox={"boxstyle": "round,pad=0.25", "fc": "white", "ec": colour, "alpha": 0.92},
            arrowprops={"arrowstyle": "-", "color": colour, "shrinkA": 0, "shrinkB": 9},
            zorder=6,
        )


def ring_meters(axes: Axes, network: Network, meters: Sequence[str], blind: np.ndarray) -> None:
    """Mark the nodes whose pressure is among the columns `meters`, and those that are `blind`."""
    place = positions(network)
    size = _marker_size(network)
    elements = [name.rpartition(".")[0] for name in meters if ".pressure" in name.lower()]
    is_metered = np.isin(network.node["id"], elements)
    if is_metered.any() and len(place) <= _MOST_DETAILED_NODES:
        ring = {"facecolors": "none", "edgecolors": "tab:blue", "zorder": 4}
        _mark(axes, place[is_metered], s=3.5 * size, label="pressure meter", **ring)
    if blind.any():
        _mark(axes, place[blind], s=1.4 * size, c="black", label="blind", zorder=4)
    _legend(axes)


def _mark(axes: Axes, spots: np.ndarray, **style: Any) -> None:
    axes.scatter(spots[:, 0], spots[:, 1], **style)


def _marker_size(network: Network) -> float:
    return float(np.clip(2500 / len(network.node), 10, 60))


def _legend(axes: Axes) -> None:
    axes.legend(frameon=False, ncols=7, loc="upper center", bbox_to_anchor=(0.5, 0), fontsize=9)


def _points_per_unit(axes: Axes, network: Network) -> float:
    """Roughly, since the layout is only fixed when the figure is drawn."""
    room = np.array(axes.get_window_extent().size) * 72 / axes.figure.dpi
    return float((0.9 * room / np.maximum(np.ptp(positions(network), axis=0), 1e-9)).min())


def _box(centre: np.ndarray, text: str, points: float) -> np.ndarray:
    """Its middle, then half its width and height."""
    return np.r_[centre, 0.3 * points * len(text) + 2, 0.6 * points]


def _overlaps(box: np.ndarray, others: list[np.ndarray] | np.ndarray) -> int:
    others = np.reshape(others, (-1, 4))
    return int((np.abs(others[:, :2] - box[:2]) < others[:, 2:] + box[2:]).all(axis=1).sum())


def _name_terminals(axes: Axes, network: Network) -> None:
    """Sources first, then users if they are few. A name that would cover another is left out."""
    place = positions(network)
    points = _points_per_unit(axes, network)
    named = network.node.of_kind("source", "user")
    if len(named) > _MOST_LABELS:
        named = network.node.of_kind("source")[:_MOST_LABELS]
    taken: list[np.ndarray] = []
    for row in named:
        name = network.node["id"][row]
        box = _box(place[row] * points, name, _NAME_POINTS)
        if not _overlaps(box, taken):
            taken.append(box)
            axes.annotate(
                plain(name),
                place[row],
                (0, 11),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=_NAME_POINTS,
                color="0.25",
            )


def _free_offset(axes: Axes, network: Network, spot: np.ndarray, note: str) -> tuple[int, int]:
    points = _points_per_unit(axes, network)
    nodes = np.pad(positions(network) * points, ((0, 0), (0, 2)), constant_values=4)
    low = nodes[:, :2].min(axis=0)
    high = nodes[:, :2].max(axis=0)
    texts = [text for text in axes.texts if isinstance(text, Annotation)]
    names: list[np.ndarray] = []
    captions = [np.r_[np.ravel(ring.get_xydata()) * points, 12, 12] for ring in axes.lines]
    for text in texts:
        centre = np.multiply(text.xy, points) + text.get_position()
        is_caption = text.arrow_patch is not None
        (captions if is_caption else names).append(_box(centre, text.get_text(), 12))

    def harm(offset: tuple[int, int]) -> float:
        box = _box(spot * points + offset, note, _CAPTION_POINTS + 2)
        outside = np.maximum(low - box[:2] + box[2:], box[:2] + box[2:] - high).clip(min=0).sum()
        hidden = 100 * _overlaps(box, captions) + 3 * _overlaps(box, names)
        return hidden + min(_overlaps(box, nodes), 20) + outside / 30 + np.hypot(*offset) / 30

    return min(_CAPTION_PLACES, key=harm)

"""Pictures of a diagnosis: findings on the map, meters beside the model, and blind spots."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from gaszoo.errors import InputError, suggest
from gaszoo.files import PathLike
from gaszoo.network.network import Network
from gaszoo.results.network_map import caption, draw_network, ring_meters
from gaszoo.results.plots import plain, save_figure, time_axis

FINDING_COLOUR = "#c62828"
_MOST_CAPTIONS = 12
_MOST_METERS = 120


def unit_label(unit: str) -> str:
    """`kg_s` as people write it."""
    return unit.replace("_", "/")


def rounded(size: float, digits: int) -> str:
    """To so many significant digits, with no exponent."""
    return np.format_float_positional(size, digits, fractional=False, trim="-")


def still_open(findings: pd.DataFrame) -> pd.DataFrame:
    """The findings that have not ended."""
    return findings[findings["until"].isna()] if "until" in findings else findings


def finding_label(found: Mapping[Hashable, Any]) -> str:
    """A row of findings in a few words."""
    kind = found["kind"]
    element = found["element"]
    if kind == "stale":
        return f"stale data at {element}" if element else "stale data"
    if kind not in ("leak", "meter"):
        return f"{kind} {element} is not as logged"
    if pd.isna(found["size"]):
        return f"leak near {element}" if kind == "leak" else f"meter {element} is faulty"
    size = f"{rounded(found['size'], 3)} {unit_label(found['unit'])}"
    if kind == "leak":
        return f"leak near {element}: {size}"
    return f"meter {element} {'drifts' if size.endswith('/day') else 'is off'} by {size}"


def draw_findings(axes: Axes, network: Network, findings: pd.DataFrame) -> None:
    """Ring and name the open findings on a map, and in grey those that have ended."""
    is_open = findings.index.isin(still_open(findings).index)
    for some, ending, colour in (
        (findings[is_open], "", FINDING_COLOUR),
        (findings[~is_open], " (ended)", "0.4"),
    ):
        rows = some[-_MOST_CAPTIONS:].to_dict("records")
        caption(
            axes, network, {row["element"]: finding_label(row) + ending for row in rows}, colour
        )


def plot_findings(network: Network, findings: pd.DataFrame, path: PathLike | None = None) -> Figure:
    """The network with each finding ringed and named.

    Args:
        network: The network that was diagnosed.
        findings: From `diagnose`, a forecast or a `Monitor`.
        path: A picture to save it as.
    """
    figure, axes = pyplot.subplots(figsize=(10, 6.5), layout="constrained")
    draw_network(axes, network)
    draw_findings(axes, network, findings)
    title = ", ".join(f"{kind}: {count}" for kind, count in findings["kind"].value_counts().items())
    axes.set_title(f"Findings ({title})" if len(findings) else "No findings")
    return save_figure(figure, path)


def plot_detectable_leaks(
    network: Network, sizes: pd.Series, path: PathLike | None = None, meters: Sequence[str] = ()
) -> Figure:
    """The network coloured by the smallest leak that would be noticed. Blind nodes are black.

    Args:
        network: The network that is monitored.
        sizes: From `Monitor.detectable_leaks`.
        path: A picture to save it as.
        meters: Columns of a record. Those of pressure are marked.
    """
    values = sizes.reindex(network.node["id"]).to_numpy(float)
    is_seen = np.isfinite(values) & (values > 0)
    label = f"smallest leak noticed within 4 h, {unit_label(str(sizes.name or ''))}".strip(", ")
    figure, axes = pyplot.subplots(figsize=(9, 5.8), layout="constrained")
    if is_seen.any():
        scale = LogNorm(values[is_seen].min() / 1.1, values[is_seen].max() * 1.1)
        bar = draw_network(axes, network, np.where(is_seen, values, np.nan), label, "YlOrRd", scale)
        assert bar is not None
        is_wide = values[is_seen].max() > 4 * values[is_seen].min()
        bar.locator = ticker.LogLocator(subs=(1, 2, 5)) if is_wide else ticker.MaxNLocator(6)
        bar.formatter = ticker.FormatStrFormatter("%g")
        bar.minorticks_off()
    else:
        draw_network(axes, network)
    ring_meters(axes, network, meters, blind=~is_seen)
    return save_figure(figure, path)


def _recent_gaps(meters: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Per meter, its mean over the model in the last 3 h, and that size in its usual scatter."""
    gap = meters.xs("measured", axis=1, level=1) - meters.xs("modelled", axis=1, level=1)
    scatter = gap.diff().abs().median() + 1e-9
    lately = gap[gap.index > gap.index[-1] - pd.Timedelta(hours=3)].mean()
    return lately, (lately.abs() / scatter).fillna(0)


def plot_meters(
    meters: pd.DataFrame,
    path: PathLike | None = None,
    findings: pd.DataFrame | None = None,
    columns: Sequence[str] | None = None,
    most: int = _MOST_METERS,
) -> Figure:
    """Each meter beside the model, those with a finding first, and then the furthest from it.

    Args:
        meters: From `Monitor.meters`.
        path: A picture to save it as.
        findings: Marks each meter that one names, from when it began.
        columns: The meters to draw, if not all.
        most: How many to draw at most.
    """
    if meters.empty:
        raise InputError("there are no meter readings to draw")
    since = {}
    if findings is not None:
        faulty = findings[findings["kind"] == "meter"]
        since = dict(zip(faulty["element"], faulty["since"], strict=True))
    gaps, misfits = _recent_gaps(meters)
    known = misfits.sort_values(ascending=False, kind="stable").index.tolist()
    for name in columns or ():
        if name not in known:
            raise InputError(f"there is no meter {name}.{suggest(name, known)}")
    chosen = list(columns or sorted(known, key=lambda name: _element(name) not in since)[:most])

    across = min(len(chosen), 3)
    down = math.ceil(len(chosen) / across)
    height = 2.0 * down + 0.5
    figure = pyplot.figure(figsize=(4 * across, height))
    # Fixed margins, since a constrained layout of a hundred panels takes many seconds.
    figure.subplots_adjust(0.16 / across, 0.35 / height, 0.99, 1 - 0.65 / height, 0.2, 0.45)
    for number, name in enumerate(chosen, 1):
        axes = figure.add_subplot(down, across, number)
        axes.plot(meters[name, "measured"], ".", color="0.25", markersize=2.5, label="measured")
        axes.plot(meters[name, "modelled"], color="tab:orange", linewidth=1.2, label="model")
        began = since.get(_element(name))
        if began is not None:
            start = max(began, meters.index[0])
            axes.axvspan(start, meters.index[-1], color=FINDING_COLOUR, alpha=0.08, linewidth=0)
        time_axis(axes, pd.DatetimeIndex(meters.index), most_ticks=5)
        axes.tick_params(labelsize=8)
        title = plain(name) + ("" if np.isnan(gaps[name]) else f"  ({gaps[name]:+.2g} lately)")
        axes.set_title(title, fontsize=10, color="k" if began is None else FINDING_COLOUR)
    handles = figure.axes[0].get_lines()
    figure.legend(handles=handles, frameon=False, ncols=2, loc="upper center", markerscale=3)
    return save_figure(figure, path)


def _element(column: str) -> str:
    return column.rpartition(".")[0]

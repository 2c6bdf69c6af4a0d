"""Curves of a forecast."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaszoo.errors import InputError
from gaszoo.files import PathLike, replacing

_PANELS = 6


def plain(text: object) -> str:
    """Keep matplotlib from reading an id as mathematics."""
    return str(text).replace("$", r"\$")


def liveliest(point: pd.DataFrame) -> list[str]:
    """The columns that move most, shared between pressures and pipe flows where there are such."""
    swing = point.max() - point.min()
    groups = [swing.filter(regex=rf"(?i)\.{quantity}_") for quantity in ("pressure", "inflow")]
    groups = [group for group in groups if len(group)] or [swing]
    # Nodes that share a header would repeat one curve.
    distinct = (group.round(3).drop_duplicates() for group in groups)
    return [name for group in distinct for name in group.nlargest(_PANELS // len(groups)).index]


def forecast_figure(
    point: pd.DataFrame,
    history: pd.DataFrame,
    truth: pd.DataFrame | None,
    bands: Sequence[tuple[pd.DataFrame, pd.DataFrame]] = (),
) -> Figure:
    across = min(point.shape[1], 3)
    down = math.ceil(point.shape[1] / across)
    figure = pyplot.figure(figsize=(4.4 * across, 2.9 * down), layout="constrained")
    for number, name in enumerate(point, 1):
        axes = figure.add_subplot(down, across, number)
        draw_curve(axes, point[name], history, truth)
        for low, high in bands:
            axes.fill_between(
                point.index, low[name], high[name], color="tab:orange", alpha=0.2, lw=0
            )
    figure.axes[0].legend(frameon=False)
    return figure


def draw_curve(
    axes: Axes,
    point: pd.Series,
    history: pd.DataFrame,
    truth: pd.DataFrame | None,
    truth_label: str = "truth",
) -> None:
    name, times = str(point.name), pd.DatetimeIndex(point.index)
    if name in history:
        recent = history.index >= history.index[-1] - (times[-1] - history.index[-1])
        axes.plot(history[name][recent].dropna(), ".-", color="0.45", label="history")
    if truth is not None and name in truth:
        axes.plot(truth[name].loc[history.index[-1] : times[-1]], color="black", label=truth_label)
    style = "o--" if len(point) <= 24 else "-"
    axes.plot(point, style, color="tab:orange", markersize=4, label="forecast")
    axes.axvline(history.index[-1], color="0.8", linewidth=1, zorder=0)
    time_axis(axes, times)
    axes.set_title(plain(name), fontsize=10)


def time_axis(axes: Axes, times: pd.DatetimeIndex, most_ticks: int = 7) -> None:
    """Short labels in the times' own zone, and plain numbers up the side."""
    locator = dates.AutoDateLocator(tz=times.tz, minticks=2, maxticks=most_ticks)
    axes.xaxis.set_major_locator(locator)
    formatter = dates.ConciseDateFormatter(locator, tz=times.tz, show_offset=False)
    formatter.formats[2] = formatter.zero_formats[2] = formatter.zero_formats[3] = "%d %b"
    axes.xaxis.set_major_formatter(formatter)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def save_figure(figure: Figure, path: PathLike | None) -> Figure:
    if path is None:
        return figure
    if Path(path).suffix.lower()[1:] not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: end a picture's name in .png, .svg or .pdf")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)
    return figure


def plot_gate(shares: pd.DataFrame, path: PathLike | None = None, most: int = 40) -> Figure:
    """A heat map of `gate_shares`, for the elements whose command share moves most."""
    grid = shares.assign(label=shares["kind"] + " " + shares["element"])
    grid = grid.pivot(index="label", columns="time", values="command_share")
    grid = grid.loc[grid.std(axis=1).nlargest(most).index].sort_index()
    figure, axes = pyplot.subplots(figsize=(9, 1.5 + 0.22 * len(grid)), layout="constrained")
    figure.colorbar(axes.imshow(grid, aspect="auto", cmap="magma"), label="command share")
    axes.set_yticks(range(len(grid)), map(plain, grid.index), fontsize=8)
    ticks = range(0, grid.shape[1], math.ceil(grid.shape[1] / 12))
    axes.set_xticks(ticks, [f"{grid.columns[tick]:%H:%M}" for tick in ticks])
    return save_figure(figure, path)


def table_figure(table: pd.DataFrame, most: int = 12) -> Figure:
    """The first columns of numbers, one above the other."""
    numbers = table.select_dtypes("number").iloc[:, :most]
    if numbers.empty:
        raise InputError("the table has no numbers to draw")
    figure, panels = pyplot.subplots(
        numbers.shape[1],
        sharex=True,
        squeeze=False,
        figsize=(10, 1 + 1.2 * numbers.shape[1]),
        layout="constrained",
    )
    for axes, (name, column) in zip(panels[:, 0], numbers.items(), strict=True):
        axes.plot(column.dropna(), linewidth=0.8)
        axes.set_title(plain(name), fontsize=9, loc="left")
    return figure


def rollout_figure(
    forecast: np.ndarray, truth: np.ndarray, baseline: np.ndarray, baseline_name: str
) -> Figure:
    """One case's arrays [steps, series], for the series whose truth moves most."""
    chosen = np.argsort(-np.nan_to_num(truth.std(axis=0)))[:3]
    figure, panels = pyplot.subplots(
        1, len(chosen), figsize=(4 * len(chosen), 3), squeeze=False, layout="constrained"
    )
    for axes, series in zip(panels[0], chosen, strict=True):
        for label, values, style in (
            ("truth", truth, "k-"),
            ("forecast", forecast, "C1.--"),
            (baseline_name, baseline, "C7:"),
        ):
            axes.plot(range(1, len(values) + 1), values[:, series], style, label=label)
        axes.set_xlabel("steps ahead")
    panels[0, 0].legend(frameon=False)
    return figure

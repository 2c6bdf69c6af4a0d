"""Pictures of a forecast's named effects."""

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gaszoo.results.plots import plain

_WORDS = ((1e12, " trillion"), (1e9, " billion"), (1e6, " million"), (1.0, ""))


def short_number(value: float, largest: float, sign: str = "") -> str:
    """To four figures of the `largest` number in its picture, as in "732.5 million"."""
    scale, word = next((pair for pair in _WORDS if largest >= pair[0]), _WORDS[-1])
    decimals = max(3 - int(np.floor(np.log10(largest / scale or 1))), 0)
    return f"{value / scale:{sign},.{decimals}f}{word}"


def summary_figure(title: str, table: pd.DataFrame) -> Figure:
    """The base and the forecast over time, above the effects that lie between them."""
    figure = pyplot.figure(figsize=(9, 6), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    above.plot(table["forecast"], color="tab:orange", label="forecast")
    above.plot(table["base"], color="0.5", linestyle="--", label="base")
    below.axhline(0, color="0.8", linewidth=1)
    for name, effect in table.drop(columns=["base", "forecast"]).items():
        below.plot(effect, label=plain(str(name)))
    largest = table.abs().max(axis=None)
    for axes in (above, below):
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: short_number(y, largest)))
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        axes.spines[["top", "right"]].set_visible(False)
    locator = dates.AutoDateLocator(tz=table.index.tz, minticks=3, maxticks=8)
    below.xaxis.set_major_locator(locator)
    below.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=table.index.tz))
    figure.suptitle(plain(title))
    return figure


def waterfall_figure(title: str, row: pd.Series) -> Figure:
    """From the base to the forecast, the largest effect first. Numbers stand beside the axes."""
    effects = row.drop(["base", "forecast"]).sort_values(key=np.abs, ascending=False)
    ends = row["base"] + effects.cumsum()
    largest = row.abs().max()
    places = np.arange(len(effects) + 2)
    figure = pyplot.figure(figsize=(8, 1.2 + 0.45 * len(places)), layout="constrained")
    axes = figure.add_subplot()
    axes.use_sticky_edges = False
    colours = np.where(effects > 0, "tab:red", "tab:blue").tolist()
    axes.barh(places[1:-1], effects, 0.6, ends - effects, color=colours)
    levels = [row["base"], *ends]
    axes.vlines(levels, places[:-1], places[1:], color="0.6", linewidth=1)
    axes.plot([row["base"], row["forecast"]], places[[0, -1]], "D", color="0.2")
    axes.set_yticks(places, ["base", *(plain(name) for name in effects.index), "forecast"])
    numbers = [
        short_number(row["base"], largest),
        *(short_number(effect, largest, "+") for effect in effects),
        short_number(row["forecast"], largest),
    ]
    axes.secondary_yaxis("right").set_yticks(places, numbers)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: short_number(x, largest)))
    figure.suptitle(plain(title))
    return figure

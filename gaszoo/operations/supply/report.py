"""An assessment as one HTML page, with its pictures inside it."""

import base64
import io
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

from gaszoo.files import replacing
from gaszoo.network.network import Network
from gaszoo.operations.supply.demand import Demand
from gaszoo.results.network_map import map_figure
from gaszoo.results.plots import plain

_MOST_ROWS, _MOST_BOXES, _MOST_CURVES = 30, 20, 6
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } h2 { margin-top: 2em } .table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: .25em .8em; text-align: right }
"""


class Contents(NamedTuple):
    """The tables are an assessment's, and `risk` is its transient risk without an outage."""

    network: Network
    demand: Demand
    verdict: str
    notes: list[str]
    users: pd.DataFrame
    pipes: pd.DataFrame
    required_linepack_kg: pd.DataFrame
    storage_ratio: pd.DataFrame
    risk: pd.DataFrame
    outages: pd.DataFrame


def write_report(found: Contents, path: Path) -> None:
    """Write the page, atomically."""
    risk = found.risk
    users = found.users.sort_values(["chance_short", "chance_short_before"], ascending=False)
    chances = risk["chance"].reindex(found.network.node["id"]).to_numpy()
    first, last = found.demand.point.index[[0, -1]]
    parts = [
        "<h1>Supply assurance</h1>",
        _text(f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}. {found.verdict}"),
        *map(_text, found.notes),
        _picture(
            map_figure(
                found.network, 100 * chances, "chance of low pressure, %", None, "YlOrRd", (0, 100)
            ),
            "Map",
        ),
        "<h2>Demand</h2>",
        *_fan_charts(found.demand),
        "<h2>Steady allocation, on each scenario's day of highest demand</h2>",
        _text(
            "Users are served by priority, as far as capacities and their minimum pressures allow. "
            "Each then draws on the line pack of the pipes that lead to it."
        ),
        _table(users),
        _picture(
            _distributions(found.required_linepack_kg / 1e3, "required line pack, t"),
            "Required line pack",
        ),
        "<h2>Weakest pipes</h2>",
        _text("A ratio above 1 means that a day needs more line pack than the pipe can give."),
        _table(found.pipes),
        _picture(_distributions(found.storage_ratio, "demand-to-storage ratio"), "Storage ratio"),
        "<h2>Transient risk of low pressure</h2>",
        _text("Hours count from the start. Nobody is curtailed, and no operator steps in."),
        _table(risk.sort_values(["chance", "earliest_h"], ascending=[False, True])),
        "<h2>Single outages</h2>",
        _table(found.outages),
    ]
    page = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Supply assurance</title>'
    page += f"<style>{_STYLE}</style>"
    with replacing(path) as scratch:
        scratch.write_text(page + "\n".join(parts) + "</html>\n", encoding="utf-8")


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(table: pd.DataFrame) -> str:
    shown = (
        table[:_MOST_ROWS]
        .reset_index()
        .replace(np.inf, np.nan)
        .rename(columns=lambda name: name.replace("_", " "))
    )
    html = shown.to_html(index=False, border=0, na_rep="-", float_format="%.3g".__mod__)
    more = _text(f"The CSV file has all {len(table)} rows.") if len(table) > _MOST_ROWS else ""
    return f'<div class="table">{html}</div>{more}'


def _picture(figure: Figure, label: str) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    pyplot.close(figure)
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{label}" src="data:image/png;base64,{encoded}">'


def _fan_charts(demand: Demand) -> list[str]:
    if demand.forecast is None:
        return [_text("One fixed scenario.")]
    largest = (demand.point.mean() * demand.kg_s_per_unit).nlargest(_MOST_CURVES).index
    return [
        _text("The largest users, with 50% and 90% intervals."),
        _picture(demand.forecast.plot(list(largest)), "Fan charts"),
    ]


def _distributions(table: pd.DataFrame, label: str) -> Figure:
    table = table[table.quantile(0.95).nlargest(_MOST_BOXES).index].rename(columns=plain)
    figure, (curves, boxes) = pyplot.subplots(1, 2, figsize=(12, 4), layout="constrained")
    for name in table.columns[:_MOST_CURVES]:
        curves.ecdf(table[name], label=name, compress=True)
    curves.set(xlabel=label, ylabel="chance of this or less")
    curves.legend(frameon=False)
    boxes.boxplot(table, whis=(5, 95), showfliers=False)
    boxes.set_xticklabels(table.columns, rotation=60, ha="right")
    boxes.set(ylabel=label, title="Whiskers at 5 and 95%")
    return figure

"""Parts of a self-contained HTML page. Whatever users wrote stays text."""

import base64
import io
from html import escape

import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure


def paragraph(text: str, style: str = "") -> str:
    """`style` is a class of the page's own."""
    return f'<p class="{style}">{escape(text)}</p>'


def table_html(table: pd.DataFrame, most: int, digits: str = "{:,.1f}") -> str:
    """The first rows without the index, with numbers to the right."""

    def cell(value: object) -> str:
        if pd.isna(value):
            return "-"
        if isinstance(value, pd.Timestamp):
            return f"{value:%d %b %H:%M}"
        return digits.format(value) if isinstance(value, float) else escape(str(value))

    styles = [
        "number" if pd.api.types.is_numeric_dtype(kind) else "time" if kind.kind == "M" else "text"
        for kind in table.dtypes
    ]

    def row(tag: str, values: tuple[object, ...]) -> str:
        cells = zip(styles, map(cell, values), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{s}">{text}</{tag}>' for s, text in cells) + "</tr>"

    rows = [row("td", values) for values in table[:most].itertuples(index=False, name=None)]
    more = paragraph(f"and {len(table) - most} more", "quiet") if len(table) > most else ""
    return f'<div class="wide"><table>{row("th", tuple(table))}{"".join(rows)}</table></div>{more}'


def picture(figure: Figure, label: str) -> str:
    """The figure inside an `img`, where nothing can run. Closes the figure."""
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    pyplot.close(figure)
    encoded = base64.b64encode(content.getvalue()).decode()
    return f'<img alt="{escape(label)}" src="data:image/svg+xml;base64,{encoded}">'

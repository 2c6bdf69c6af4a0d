"""A `Status` as one HTML page that needs no server and fetches nothing."""

import base64
import hashlib
import time
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

from gaszoo.files import PathLike, replacing
from gaszoo.intake.columns import states_table, to_slots
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.results import finding_plots
from gaszoo.results.finding_plots import still_open, unit_label
from gaszoo.results.linepack import LinePack
from gaszoo.results.network_map import caption, draw_network
from gaszoo.results.page import paragraph, picture, table_html
from gaszoo.results.plots import plain, time_axis
from gaszoo.results.status import Status

_MOST_ROWS = 15
_MOST_WARNED = 5
_LIVE_METERS = 6
_REPORTED_METERS = 60
_OLD_AFTER_STEPS = 3
_LEAST_OLD_S = 900
_CYCLE_ALLOWANCE_S = 180
_WARNING_COLOUR = "#b45309"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #f3f4f6; margin: 0 }
main { max-width: 1500px; margin: auto; padding: 12px 16px; display: grid; gap: 12px }
h1 { font-size: 20px; margin: 0 } h2 { font-size: 16px; margin: 0 0 6px } p { margin: 4px 0 }
header { display: flex; flex-wrap: wrap; gap: 0 16px; align-items: baseline }
section, .tile { background: white; border-radius: 6px; padding: 10px 14px; min-width: 0 }
main > *, .stack { min-width: 0; overflow-wrap: anywhere }
.tiles, .pair, .stack { display: grid; gap: 12px }
.tiles { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)) }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(520px, 100%), 1fr)) }
.tile { border-left: 6px solid #9ca3af } .tile b { display: block; font-size: 24px }
.good { border-color: #2e7d32 } .watch { border-color: #d97706; background: #fffbeb }
.bad { border-color: #c62828; background: #fef2f2 } .quiet { color: #59636e; font-size: 13px }
.alarm { background: #c62828; color: white; font-weight: 600; padding: 10px 14px; margin: 0 }
img { display: block; width: 100%; margin-top: 8px } .wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #e5e7eb; padding: 3px 14px 3px 0; text-align: left }
th, td { overflow-wrap: normal; vertical-align: top }
th { color: #59636e; font-size: 13px; font-weight: 500 }
.number { text-align: right } .time { white-space: nowrap }
.finding { border-left: 4px solid #c62828; padding-left: 10px; margin: 8px 0 }
.ended { border-color: #9ca3af; color: #59636e }
"""
# The browser keeps the ages true, so that a page whose writer has died does not look current.
_SCRIPT = """
function age(s) {
  if (s < 5400) return Math.round(s / 60) + " min";
  return s < 172800 ? (s / 3600).toFixed(1) + " h" : Math.round(s / 86400) + " days";
}
function tick() {
  for (const clock of document.querySelectorAll("[data-since]")) {
    const s = Math.max(Date.now() / 1000 - clock.dataset.since, 0);
    const isOld = s > clock.dataset.old;
    clock.querySelector("b").textContent = age(s);
    if (clock.classList.contains("alarm")) clock.hidden = !isOld;
    else if (isOld) clock.className = "tile bad";
  }
  if (document.querySelector(".alarm:not([hidden])"))
    for (const tile of document.querySelectorAll(".good")) tile.className = "tile";
}
tick();
setInterval(tick, 5000);
"""
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    f"script-src 'sha256-{_SCRIPT_HASH}'"
)


class StatusPage:
    """Writes the live page. Its pictures are drawn again only for a new `Status`.

    Args:
        path: The page.
        every_s: How often it is rewritten, and so reloads itself.
    """

    def __init__(self, path: Path, every_s: float) -> None:
        self._path = path
        self._every_s = every_s
        self._drawn: Status | None = None
        self._sections = ""

    def write(self, status: Status) -> None:
        """Replace the page atomically."""
        if status is not self._drawn:
            self._sections = "" if status.time is None else _live_sections(status)
            self._drawn = status
        stopped = _alarm(
            time.time(),
            3 * self._every_s + _CYCLE_ALLOWANCE_S,
            "This page was written {} ago. Is gaszoo watch still running?",
        )
        is_old = _age_s(status) > _old_after_s(status)
        tiles = [_data_tile(status)]
        if status.time is not None:
            tiles += [_findings_tile(status, is_old), _warnings_tile(status, is_old)]
            tiles += [_linepack_tile(status)]
        parts = [stopped, _old_data_alarm(status), _group("tiles", *tiles), _problems(status)]
        refresh = f'<meta http-equiv="refresh" content="{max(round(self._every_s), 10)}">'
        _write(self._path, "Network status", status, [*parts, self._sections], refresh)


def write_diagnosis(status: Status, path: PathLike) -> None:
    """The page of a whole record: its findings, blind spots, and meters beside the model."""
    parts = [
        _section("Findings", _findings(status)),
        _group("pair", _map(status), _sensitivity(status)),
        _linepack(status),
        _meters(status, _REPORTED_METERS),
    ]
    _write(path, "Diagnosis", status, parts)


def _write(path: PathLike, title: str, status: Status, parts: list[str], head: str = "") -> None:
    as_of = "No data yet" if status.time is None else f"As of {status.time:%a %d %b %Y, %H:%M %Z}"
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">{head}'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style></head>'
        f"<body><main><header><h1>{title}</h1>{paragraph(as_of)}</header>\n"
        + "\n".join(parts)
        + f"</main><script>{_SCRIPT}</script></body></html>\n"
    )
    with replacing(path) as scratch:
        # The script's hash is of its exact bytes, so line ends must not be translated.
        scratch.write_bytes(page.encode("utf-8", "replace"))


def _group(style: str, *parts: str) -> str:
    return f'<div class="{style}">{"".join(parts)}</div>'


def _section(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>"


def _tile(title: str, value: str, note: str, style: str = "", attributes: str = "") -> str:
    content = f"{title}<b>{escape(value)}</b>{paragraph(note, 'quiet')}"
    return f'<div class="tile {style}"{attributes}>{content}</div>'


def _age_text(age_s: float) -> str:
    """As the page's script spells it."""
    if age_s < 5400:
        return f"{max(age_s, 0) / 60:.0f} min"
    return f"{age_s / 3600:.1f} h" if age_s < 172800 else f"{age_s / 86400:.0f} days"


def _read_at_s(status: Status) -> float:
    """Since 1970. A time without a zone is taken to be this computer's."""
    read_at = status.last_reading
    assert read_at is not None
    return time.mktime(read_at.timetuple()) if read_at.tz is None else read_at.timestamp()


def _age_s(status: Status) -> float:
    return np.inf if status.last_reading is None else time.time() - _read_at_s(status)


def _old_after_s(status: Status) -> float:
    return max(_OLD_AFTER_STEPS * status.step.total_seconds(), _LEAST_OLD_S)


def _clock(since_s: float, old_s: float) -> str:
    return f' data-since="{since_s:.0f}" data-old="{old_s:.0f}"'


def _alarm(since_s: float, old_s: float, text: str) -> str:
    """Shown once `since_s` is `old_s` ago, with that age in the braces of `text`."""
    age_s = time.time() - since_s
    attributes = _clock(since_s, old_s) + " hidden" * (age_s <= old_s)
    return f'<p class="alarm"{attributes}>{text.format(f"<b>{_age_text(age_s)}</b>")}</p>'


def _old_data_alarm(status: Status) -> str:
    if status.last_reading is None:
        return ""
    text = "The last reading is {} old. What follows describes that time, not the present."
    return _alarm(_read_at_s(status), _old_after_s(status), text)


def _data_tile(status: Status) -> str:
    if status.last_reading is None:
        return _tile("Age of the data", "No readings", "No meter value has arrived.", "bad")
    age_s = _age_s(status)
    return _tile(
        "Age of the data",
        _age_text(age_s),
        f"Last reading {status.last_reading:%d %b %H:%M}",
        "bad" if age_s > _old_after_s(status) else "good",
        _clock(_read_at_s(status), _old_after_s(status)),
    )


def _findings_tile(status: Status, is_old: bool) -> str:
    kinds = still_open(status.findings)["kind"]
    if len(kinds):
        return _tile("Findings", str(len(kinds)), ", ".join(kinds.unique()), "bad")
    if status.caveat:
        return _tile("Findings", "Uncertain", "None, but the model could miss them.", "watch")
    return _tile("Findings", "None", "Nothing was found amiss.", "" if is_old else "good")


def _states_limits(status: Status) -> bool:
    node = status.network.node
    return not np.isnan([node["min_pressure_bar"], node["max_pressure_bar"]]).all()


def _warnings_tile(status: Status, is_old: bool) -> str:
    if status.forecast is None:
        return _tile("Warnings", "Unknown", "There is no forecast.", "bad")
    count = len(status.warnings) + len(status.shortfalls)
    sure = [*status.warnings["time"].dropna(), *status.shortfalls["start"]]
    until = f"Checked up to {status.forecast.horizon:%d %b %H:%M}"
    if sure:
        return _tile("Warnings", str(count), f"The first at {min(sure):%d %b %H:%M}", "bad")
    if count:
        return _tile("Warnings", f"{count} possible", until, "watch")
    if not _states_limits(status):
        return _tile("Warnings", "Not checked", "The network states no pressure limit.")
    return _tile("Warnings", "None", until, "" if is_old else "good")


def _linepack_tile(status: Status) -> str:
    linepack = status.linepack
    assert linepack is not None
    note = f"{linepack.usable:,.0f} t usable"
    if np.isnan(linepack.usable):
        note = "No minimum is stated, so what is usable is unknown."
    elif len(by_zone := linepack.zones["usable_t"].dropna()) > 1:
        # Gas in one zone does not help the next.
        tightest = (by_zone / linepack.zones["linepack_t"]).idxmin()
        note += f"; {by_zone[tightest]:,.0f} t in the tightest zone, {tightest}"
    return _tile("Line pack", f"{linepack.total:,.0f} t", note)


def _problems(status: Status) -> str:
    if not status.problems:
        return ""
    shown = [paragraph(text) for text in status.problems[:_MOST_WARNED]]
    if (more := len(status.problems) - _MOST_WARNED) > 0:
        shown.append(paragraph(f"and {more} more, in the log", "quiet"))
    return f'<section class="tile watch"><h2>Problems with files</h2>{"".join(shown)}</section>'


def _live_sections(status: Status) -> str:
    news = _section("Findings", _findings(status)), _section("Warnings", _warnings(status))
    parts = [
        _group("pair", _group("stack", *news), _map(status)),
        _curves(status),
        _group("pair", _linepack(status), _sensitivity(status)),
        _meters(status, _LIVE_METERS),
    ]
    return "\n".join(parts)


def _findings(status: Status) -> str:
    findings = status.findings
    caveat = paragraph(status.caveat, "tile watch") if status.caveat else ""
    if findings.empty:
        return paragraph("None.") + caveat
    # Open ones first, of those the leaks, and then the latest.
    found = findings.to_dict("records")[::-1]
    found.sort(key=lambda row: (pd.notna(row.get("until")), row["kind"] != "leak"))
    parts = []
    for row in found[:_MOST_ROWS]:
        title = finding_plots.finding_label(row)
        times = f"Since {row['since']:%d %b %H:%M}, noticed {row['noticed']:%d %b %H:%M}"
        has_ended = pd.notna(row.get("until"))
        times += f", until {row['until']:%d %b %H:%M}" if has_ended else ""
        content = f"<b>{escape(title[0].upper() + title[1:])}</b>"
        content += paragraph(str(row.get("detail", ""))) + paragraph(times, "quiet")
        parts.append(_group("finding" + " ended" * has_ended, content))
    if len(found) > _MOST_ROWS:
        parts.append(paragraph(f"and {len(found) - _MOST_ROWS} more, in the table", "quiet"))
    return "".join(parts) + caveat


def _warnings(status: Status) -> str:
    if status.forecast is None:
        return paragraph("There is no forecast.")
    parts = []
    if len(warnings := status.warnings):
        shown = {
            "node": warnings["node"],
            "limit": warnings["limit"].map({"min_pressure": "minimum", "max_pressure": "maximum"}),
            "bar": warnings["limit_bar"],
            "worst": warnings["worst_bar"],
            "crosses": warnings["time"],
            "earliest": warnings["earliest"],
        }
        if "chance" in warnings:
            shown["chance, %"] = (100 * warnings["chance"]).round().astype("Int64")
        parts.append(table_html(pd.DataFrame(shown), _MOST_ROWS))
    elif not _states_limits(status):
        parts.append(paragraph("The network states no pressure limit, so none was checked."))
    else:
        parts.append(paragraph("No node comes near a pressure limit."))
    if len(short := status.shortfalls):
        short = short.assign(kind=short["kind"].map(_words), unit=short["unit"].map(unit_label))
        parts.append(table_html(short[["element", "kind", "start", "worst", "unit"]], _MOST_ROWS))
    horizon = f"Nothing is known after {status.forecast.horizon:%d %b %H:%M}."
    return "".join(parts) + paragraph(horizon, "quiet")


def _words(name: str) -> str:
    return name.replace("_", " ")


def status_map(status: Status) -> Figure:
    """The network coloured by its pressures now, with findings and the first warnings named."""
    network = status.network
    bar = to_slots(network, status.state)[0, layout_of(network).pressure]
    figure, axes = pyplot.subplots(figsize=(8.5, 5.5), layout="constrained")
    draw_network(axes, network, bar, "pressure, bar")
    finding_plots.draw_findings(axes, network, status.findings)
    notes = {}
    for row in status.warnings[:_MOST_WARNED].itertuples():
        side = "low" if row.limit == "min_pressure" else "high"
        when = f"may go {side}" if pd.isna(row.time) else f"{side} at {row.time:%H:%M}"
        notes[str(row.node)] = f"{row.node} {when}"
    caption(axes, network, notes, _WARNING_COLOUR)
    return figure


def _map(status: Status) -> str:
    return _section("Map", picture(status_map(status), "The network and its pressures"))


def _curves(status: Status) -> str:
    """The pressures that are warned of, that bound the usable gas, and that move most."""
    if status.forecast is None:
        return ""
    point = status.forecast.point.filter(regex=r"(?i)\.pressure_[^.]*$")
    column_of = {name.rpartition(".")[0]: name for name in point}
    zones = status.forecast.linepack.zones.sort_values("usable_t")
    nodes = [*status.warnings["node"], *zones["limited_by"][:2]]
    warned = [column_of[node] for node in nodes if node in column_of]
    swing = (point.max() - point.min()).round(3).drop_duplicates()
    chosen = list(dict.fromkeys([*warned, *swing.nlargest(3).index]))[:3]
    figure = status.forecast.plot(chosen)
    limits = _limits_like(status.network, point)
    for axes, name in zip(figure.axes, chosen, strict=True):
        span = axes.get_ylim()
        for limit in limits[name].dropna():
            axes.axhline(limit, color=finding_plots.FINDING_COLOUR, linestyle=":")
        axes.set_ylim(span)
    return _section("Forecast, with 50% and 90% intervals", picture(figure, "Forecast pressures"))


def _limits_like(network: Network, table: pd.DataFrame) -> pd.DataFrame:
    """The nodes' minimum and maximum as two rows of states, in the table's units."""
    layout = layout_of(network)
    rows = np.full((2, layout.states), np.nan)
    rows[:, layout.pressure] = network.node["min_pressure_bar"], network.node["max_pressure_bar"]
    return states_table(network, rows, pd.RangeIndex(2), table)


def _linepack(status: Status) -> str:
    assert status.linepack is not None
    zones = status.linepack.zones.replace("", np.nan).dropna(axis=1, how="all").reset_index()
    zones.columns = [name.replace("linepack", "line pack") for name in zones]
    zones = zones.rename(columns=lambda name: name.replace("_by", " by").replace("_", ", "))
    parts = [table_html(zones, _MOST_ROWS)]
    if status.forecast is not None:
        parts.append(picture(_linepack_figure(status.forecast.linepack), "Line pack ahead"))
    return _section("Line pack by pressure zone", *parts)


def _linepack_figure(linepack: LinePack) -> Figure:
    """The total ahead, and the usable gas of the zones that have the smallest share of it."""
    course = linepack.over_time
    zones = linepack.zones
    tightest = (zones["usable_t"] / zones["linepack_t"]).dropna().nsmallest(_MOST_WARNED).index
    figure = pyplot.figure(figsize=(8.5, 3), layout="constrained")
    panels = figure.subplots(1, 1 + (len(tightest) > 0), squeeze=False)[0]
    panels[0].plot(course["linepack_t"], color="tab:orange")
    for zone in tightest:
        panels[1].plot(course[f"{zone}.usable_t"])
    if len(tightest):
        panels[1].legend(panels[1].lines, [plain(zone) for zone in tightest], frameon=False)
        panels[1].set_ylim(bottom=0)
    for axes, title in zip(panels, ("line pack ahead, t", "usable, t"), strict=False):
        time_axis(axes, pd.DatetimeIndex(course.index), most_ticks=5)
        axes.set_title(title, fontsize=10)
    return figure


def _sensitivity(status: Status) -> str:
    parts = [paragraph(status.sensitivity())]
    if status.detectable is not None and not status.meters.empty:
        meters = status.meters.columns.unique(0).tolist()
        figure = finding_plots.plot_detectable_leaks(
            status.network, status.detectable, None, meters
        )
        parts.append(picture(figure, "The smallest leak that would be noticed at each node"))
    return _section("How small a leak would show", *parts)


def _meters(status: Status, most: int) -> str:
    if status.meters.empty:
        return ""
    count = len(status.meters.columns.unique(0))
    figure = finding_plots.plot_meters(status.meters, findings=status.findings, most=most)
    note = f"The {most} of {count} meters that lie furthest from it." if count > most else ""
    curves = picture(figure, "Each meter's readings and the model's values")
    return _section("Meters beside the model", paragraph(note, "quiet"), curves)

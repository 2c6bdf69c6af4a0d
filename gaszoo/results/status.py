"""What a control room should know at one moment, as tables and as lines of text."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.errors import name_some
from gaszoo.intake.columns import to_slots
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.results.finding_plots import rounded, still_open, unit_label
from gaszoo.results.linepack import LinePack, linepack

_FINDING_COLUMNS = ["kind", "element", "since", "noticed", "size", "unit"]
_PRESSURE_KINDS = ["below_min_pressure", "above_max_pressure"]
_MOST_LINES = 10
# A model that misses a pressure meter by more than this, day in and day out, hides small faults.
_POOR_FIT = 0.005


@dataclass
class Status:
    """A monitor's estimate, findings and forecast. What is not known yet is None or empty.

    Args:
        network: The network that is monitored.
        step: The usual time between rows, against which their age is judged.
        time: Of the last row.
        last_reading: The time of the last meter value.
        state: Every state now, as a table of one row.
        findings: As `diagnose` gives them.
        linepack: Now, and over the forecast if there is one.
        meters: As `Monitor.meters` gives them.
        detectable: As `Monitor.detectable_leaks` gives them.
        forecast: From the last row on.
        problems: Sentences on input that was skipped, and on output that was not written.
    """

    network: Network
    step: pd.Timedelta = field(default_factory=lambda: pd.Timedelta(minutes=30))
    time: pd.Timestamp | None = None
    last_reading: pd.Timestamp | None = None
    state: pd.DataFrame = field(default_factory=pd.DataFrame)
    findings: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_FINDING_COLUMNS))
    linepack: LinePack | None = None
    meters: pd.DataFrame = field(default_factory=pd.DataFrame)
    detectable: pd.Series | None = None
    forecast: Any = None
    problems: list[str] = field(default_factory=list)

    def observe(self, monitor: Any) -> None:
        """Take all but the forecast from a `Monitor` that has had rows."""
        self.time = monitor.time
        self.last_reading = monitor.last_reading
        self.state = monitor.state.to_frame().T.rename_axis("time")
        self.findings = monitor.findings
        self.linepack = linepack(self.network, self.state)
        self.meters = monitor.meters()
        self.detectable = monitor.detectable_leaks()

    @cached_property
    def warnings(self) -> pd.DataFrame:
        """The forecast's early warnings of pressure."""
        if self.forecast is None:
            return pd.DataFrame(columns=["node", "limit", "time"])
        return self.forecast.early_warning()

    @cached_property
    def shortfalls(self) -> pd.DataFrame:
        """The forecast's other violations, such as curtailed users and overloaded links."""
        if self.forecast is None:
            return pd.DataFrame(columns=["element", "kind", "start"])
        violations = self.forecast.violations
        return violations[~violations["kind"].isin(_PRESSURE_KINDS)]

    def tables(self) -> dict[str, pd.DataFrame]:
        """By file name. What is unknown is an empty table, so that no old one stays."""
        none = pd.DataFrame(index=pd.DatetimeIndex([], name="time"))
        forecast = self.forecast
        low, high = forecast.interval(0.9) if forecast and forecast.has_intervals else (none, none)
        return {
            "findings.csv": self.findings,
            "warnings.csv": self.warnings,
            "violations.csv": forecast.violations if forecast else self.shortfalls,
            "forecast.csv": forecast.point if forecast else none,
            "forecast-q0.05.csv": low,
            "forecast-q0.95.csv": high,
            "state.csv": none if self.state.empty else self.state,
            "linepack.csv": self.linepack.zones if self.linepack else none,
        }

    def lines(self) -> list[str]:
        """For a log: the problems, the open findings, the warnings, and how far the data reach."""
        if self.time is None:
            return [*self.problems, "Waiting for data."]
        found = still_open(self.findings)
        lines = [*self.problems]
        for row in found[:_MOST_LINES].itertuples():
            what = f"{row.kind} {row.element}".strip()
            lines.append(f"Finding: {what}, since {row.since:%Y-%m-%d %H:%M}")
        for row in self.warnings[:_MOST_LINES].itertuples():
            verb = "may cross" if pd.isna(row.time) else "crosses"
            lines.append(f"Warning: {row.node} {verb} its {str(row.limit).replace('_', ' ')}")
        counts = f"findings: {len(found)}, warnings: {len(self.warnings) + len(self.shortfalls)}"
        return [*lines, f"Data up to {self.time:%Y-%m-%d %H:%M}; {counts}"]

    @cached_property
    def caveat(self) -> str:
        """Why findings may be missing, if there is a reason beyond the noise of the meters."""
        if self.meters.empty or self.meters.xs("measured", axis=1, level=1).isna().all(axis=None):
            return "There are no meter readings to hold the commands against."
        measured, modelled = (
            to_slots(self.network, self.meters.xs(side, axis=1, level=1))
            for side in ("measured", "modelled")
        )
        ratio = (measured / modelled)[:, layout_of(self.network).pressure]
        misfit = pd.DataFrame(np.abs(ratio - 1), columns=self.network.node["id"]).median()
        misfit = misfit.drop(self.findings["element"], errors="ignore").dropna()
        if misfit.empty or misfit.max() < _POOR_FIT:
            return ""
        return (
            f"The model misses the pressure at {misfit.idxmax()} by {100 * misfit.max():.1f}%, so "
            "smaller faults may pass unseen. Fine-tune it on a sound record."
        )

    def sensitivity(self) -> str:
        """In a sentence or two, how small a leak this metering would notice, and where none."""
        sizes = self.detectable
        if sizes is None or not np.isfinite(sizes).any():
            return "These meters would notice no leak anywhere."
        seen = sizes[np.isfinite(sizes)]
        unit = unit_label(str(sizes.name or "kg_s"))
        text = (
            f"Within 4 h these meters would notice a leak of {rounded(seen.median(), 2)} {unit} at "
            f"a typical node, and of {rounded(seen.max(), 2)} {unit} at the hardest, "
            f"{seen.idxmax()}."
        )
        blind = sizes.index.difference(seen.index, sort=False)
        return f"{text} They are blind at {name_some(blind)}." if len(blind) else text

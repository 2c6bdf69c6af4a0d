"""`gaszoo.assess`: steady supply and transient risk, and one verdict on both."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, SolveError, name_some
from gaszoo.files import PathLike
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.operations.supply.demand import DAY_S
from gaszoo.operations.supply.steady import SteadySupply, known_outages
from gaszoo.operations.supply.transient import (
    NO_OUTAGE,
    Stress,
    hours_until_low,
    other_violations,
    risk_table,
    single_outages,
)
from gaszoo.operations.supply.verdict import Verdict
from gaszoo.tables.io import write_table

if TYPE_CHECKING:
    from gaszoo.models.demand.outcome import DemandForecast

# Cells times runs that the transient part takes by default: about a minute for 72 h.
_TRANSIENT_BUDGET = 1_500_000


class Assessment(SteadySupply):
    """The steady findings, with transient runs that are made when they are first needed."""

    @cached_property
    def users(self) -> pd.DataFrame:
        """Per user. `chance_short` is the worse of the steady and the transient finding."""
        before = self.satisfaction_before
        after = self.satisfaction_after
        low = risk_table(self._whole_hours).loc[NO_OUTAGE, "chance"]
        return pd.DataFrame(
            {
                "chance_short": np.maximum((after < 1).mean(), low),
                "chance_low_pressure": low,
                "chance_short_before": (before < 1).mean(),
                "chance_short_after": (after < 1).mean(),
                "satisfaction_before_p5": before.quantile(0.05),
                "satisfaction_after_p5": after.quantile(0.05),
                "available_hours_p5": self.available_hours.quantile(0.05, interpolation="lower"),
            }
        )

    def stress(
        self, scenarios: int = 200, outages: Sequence[str] | None = None, per_outage: int = 20
    ) -> pd.DataFrame:
        """Transient runs from normal flow: by outage and user, the chance and time of low pressure.

        The outages begin at once, and are by default every source, pipe, compressor and regulator.
        """
        outages = (
            single_outages(self.network)
            if outages is None
            else known_outages(self.network, outages)
        )
        if min(scenarios, per_outage) < 1:
            raise InputError("scenarios and per_outage must be 1 or more")
        counts = {NO_OUTAGE: scenarios} | dict.fromkeys(outages, per_outage)
        return risk_table(self._hours(counts))

    def _stress(self, scenarios: int) -> Stress:
        demand = self._demand
        return Stress(
            self.network,
            self._transient_commands,
            self._state,
            demand.terminals,
            demand.samples_kg_s(scenarios, self.seed),
            demand.row_s,
            self.out_of_service,
        )

    def _hours(self, counts: dict[str, int]) -> dict[str, pd.DataFrame]:
        stress = self._stress(max(counts.values(), default=1))
        drawn = len(stress.demand_kg_s)
        return hours_until_low(stress, {name: min(n, drawn) for name, n in counts.items()})

    @cached_property
    def violations(self) -> pd.DataFrame:
        """The limits that the verdict leaves out, as crossed in the run of the highest demand."""
        stress = self._stress(len(self._whole_hours[NO_OUTAGE]))
        return other_violations(stress, self.point.index[0])

    def _other_limits(self) -> str:
        """A sentence on `violations`, if there are any."""
        try:
            crossed = self.violations["element"].unique()
        except SolveError:
            # The verdict already counts a run that has no solution.
            return ""
        if not len(crossed):
            return ""
        return f" The highest demand also crosses limits at {name_some(crossed)}."

    @property
    def _affordable_runs(self) -> float:
        days = len(self.point) * self._demand.row_s / DAY_S
        return _TRANSIENT_BUDGET * 3 / days // self._solved_links

    @cached_property
    def _whole_hours(self) -> dict[str, pd.DataFrame]:
        return self._hours({NO_OUTAGE: int(np.clip(self._affordable_runs / 2, 5, 200))})

    @cached_property
    def pressure_risk(self) -> pd.DataFrame:
        """`stress`, with as many runs as take about a minute."""
        network = self.network
        runs = self._affordable_runs
        outages = single_outages(network)
        if len(outages) > runs / 2:
            flow = pd.Series(
                self._pipe_flow_kg_s.mean(axis=0), network.link["id"][layout_of(network).pipes]
            )
            kept = sorted(outages, key=lambda name: -flow.get(name, np.inf))[: int(runs / 2)]
            self.notes.append(
                f"Of {len(outages)} single outages, only the {len(kept)} that carry most "
                f"were run; `stress` runs them all."
            )
            outages = kept
        per_outage = int(np.clip(runs / 2 // max(len(outages), 1), 1, 20))
        return risk_table(self._whole_hours | self._hours(dict.fromkeys(outages, per_outage)))

    @property
    def outages(self) -> pd.DataFrame:
        """Worst first: how many users each outage is likely to take below minimum, and how soon."""
        grouped = self.pressure_risk.drop(index=NO_OUTAGE).groupby("outage")
        table = {
            "users_affected": grouped["chance"].sum(min_count=1),
            "earliest_h": grouped["earliest_h"].min(),
        }
        return pd.DataFrame(table).sort_values(
            ["users_affected", "earliest_h"], ascending=[False, True], na_position="first"
        )

    def save(self, folder: PathLike) -> None:
        """Write the tables, and `report.html`, which needs no other file."""
        from gaszoo.operations.supply import report  # which imports matplotlib

        for name in ("users", "pipes", "pressure_risk", "outages"):
            path = Path(folder) / f"{name.replace('_', '-')}.csv"
            write_table(getattr(self, name).reset_index(), path, index=False)
        contents = report.Contents(
            network=self.network,
            demand=self._demand,
            verdict=repr(self),
            notes=self.notes,
            users=self.users,
            pipes=self.pipes,
            required_linepack_kg=self.required_linepack_kg,
            storage_ratio=self.storage_ratio,
            risk=risk_table(self._whole_hours).droplevel("outage"),
            outages=self.outages,
        )
        report.write_report(contents, Path(folder) / "report.html")

    @cached_property
    def verdict(self) -> Verdict:
        """The chance that some user is short, from the steady and the transient runs together."""
        hours = self._whole_hours[NO_OUTAGE]
        return Verdict.of(self.satisfaction_before, self.satisfaction_after, hours)

    def __repr__(self) -> str:
        weakest = name_some(self.pipes.index[:3])
        return f"{self.verdict}{self._other_limits()} Weakest pipes: {weakest}."


def assess(network: Network, demand: "DemandForecast | pd.DataFrame", **options: Any) -> Assessment:
    """Whether the network can serve this demand. `SteadySupply` lists the options."""
    return Assessment(network, demand, **options)

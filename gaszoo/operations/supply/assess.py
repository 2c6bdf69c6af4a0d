"""`gaszoo.assess`: the demand paper's equations 6 to 8 as distributions, and transient risk."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.engine.grid import build_grid
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.files import PathLike
from gaszoo.intake.columns import bound_values
from gaszoo.models.demand.topology import user_nodes
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.operations.supply.allocation import allocate, arcs_of, linepack_owners
from gaszoo.operations.supply.operation import (
    CELL_KM,
    normal_state,
    operating_commands,
    usable_linepack_kg,
)
from gaszoo.operations.supply.transient import NO_OUTAGE, Stress, pressure_risk, single_outages
from gaszoo.tables.io import write_table
from gaszoo.tables.times import covered_seconds, in_time_order

if TYPE_CHECKING:
    from gaszoo.models.demand.outcome import DemandForecast

MAX_SCENARIO_VALUES = 200_000_000
_DAY_S = 86400.0
# Cells times runs that the transient part takes by default: about a minute for 72 h.
_TRANSIENT_BUDGET = 1_500_000


class Assessment:
    """Arrays of the steady part are [scenarios, users], for each scenario's day of highest demand.

    Args:
        network: Needs minimum pressures.
        demand: A demand forecast; or a table of demand, which is then the only scenario.
        schedule: Its last commands say how the network is run. Without any, at its upper limits.
        scenarios: How many joint demand scenarios to draw.
        out_of_service: Ids of sources or links that are lost throughout.
        baseline: Normal demand, one row, if not the forecast's median.
        seed: Decides the scenarios.
    """

    def __init__(
        self,
        network: Network,
        demand: "DemandForecast | pd.DataFrame",
        *,
        schedule: pd.DataFrame | None = None,
        scenarios: int = 10_000,
        out_of_service: Sequence[str] = (),
        baseline: pd.DataFrame | None = None,
        seed: int = 0,
    ) -> None:
        self.network, self.demand, self.seed = require_network(network), demand, seed
        table, layout = in_time_order(demand), layout_of(network)
        self.point = (
            table.filter(regex=r"(?i)\.demand[\W_]") if isinstance(demand, pd.DataFrame) else table
        )
        if self.point.empty or self.point.isna().any(axis=None):
            raise InputError("demand needs columns named <user>.demand_<unit>, without blanks")
        nodes = user_nodes(network, list(self.point))
        self.user_ids = pd.Index(network.node["id"][nodes], name="user")
        if np.isnan(network.node["min_pressure_bar"]).all():
            raise InputError(
                f"the network has no min_pressure_bar to assess against; give one for "
                f"{name_some(self.user_ids)}"
            )
        if not 0 < scenarios * len(nodes) <= MAX_SCENARIO_VALUES:
            raise InputError(f"scenarios times users must be from 1 to {MAX_SCENARIO_VALUES:,}")
        self.out_of_service = _known(network, out_of_service)
        self._row_s = (
            float(covered_seconds(self.point.index, "demand")[-1])
            if len(self.point) > 1
            else _DAY_S
        )
        self._kg_s_per_unit = -bound_values(network, 0 * self.point + 1)[1][-1]
        self._users = pd.Index(layout.terminals).get_indexer(nodes)
        normal = (self.point if baseline is None else baseline[self.point.columns]).mean()
        self.normal_kg_s = normal.to_numpy() * self._kg_s_per_unit
        self._commands, self.notes = operating_commands(
            network, schedule, self._users, self.normal_kg_s
        )
        self._state = normal_state(network, self._commands)
        self.demand_kg_s = self._peak_days(scenarios)
        self._allocate(nodes)

    def _peak_days(self, scenarios: int) -> np.ndarray:
        days = np.arange(len(self.point)) * self._row_s // _DAY_S
        # A last part of a day joins the day before.
        days = np.minimum(days, max(round(len(self.point) * self._row_s / _DAY_S), 1) - 1).astype(
            int
        )
        if isinstance(self.demand, pd.DataFrame):
            means = self.point.groupby(days).mean().to_numpy()[None]
        else:
            means = self.demand.sample_means(scenarios, days, self.seed)
        means = means * self._kg_s_per_unit
        return means[np.arange(len(means)), means.sum(axis=2).argmax(axis=1)]

    def _allocate(self, nodes: np.ndarray) -> None:
        network, layout = self.network, layout_of(self.network)
        out = np.isin(np.r_[network.node["id"], network.link["id"]], self.out_of_service)
        # Equal priorities are served in the order of their ids, whatever the order of the rows.
        order = np.lexsort(
            (
                self.user_ids.to_numpy(str),
                np.nan_to_num(network.node["priority"][nodes], nan=np.inf),
            )
        )
        supplied, flows = allocate(
            arcs_of(network, self._commands, out),
            nodes[order],
            np.ascontiguousarray(self.demand_kg_s[:, order]),
        )
        self.supplied_kg_s, self._pipe_flow_kg_s = (
            supplied[:, np.argsort(order)],
            flows[:, layout.pipes],
        )
        self.usable_linepack_kg = (
            usable_linepack_kg(network, self._state.p) * ~out[len(network.node) + layout.pipes]
        )
        first_cells = build_grid(network, CELL_KM).pipes.first_cell[:-1]
        self._owner = linepack_owners(network, nodes, self._state.q[first_cells])
        owned = self._owner >= 0
        self.stored_kg = np.bincount(self._owner[owned], self.usable_linepack_kg[owned], len(nodes))
        lacking = self.demand_kg_s - self.supplied_kg_s
        self.lacking_kg_s = np.where(lacking > 1e-6 * self.demand_kg_s, lacking, 0.0)

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=self.user_ids).rename_axis("scenario")

    @cached_property
    def satisfaction_before(self) -> pd.DataFrame:
        """Eq. 6, from the sources alone."""
        return self._table(1 - self.lacking_kg_s / (self.demand_kg_s + 1e-30))

    @cached_property
    def satisfaction_after(self) -> pd.DataFrame:
        """Eq. 6, with the user's line pack spent over the day."""
        lacking = np.maximum(self.lacking_kg_s - self.stored_kg / _DAY_S, 0)
        return self._table(1 - lacking / (self.demand_kg_s + 1e-30))

    @cached_property
    def available_hours(self) -> pd.DataFrame:
        """Eq. 7: how long line pack covers what the user lacks. Infinite if it lacks nothing."""
        return self._table(
            np.where(
                self.lacking_kg_s > 0, self.stored_kg / (self.lacking_kg_s + 1e-30) / 3600, np.inf
            )
        )

    @cached_property
    def required_linepack_kg(self) -> pd.DataFrame:
        """A day of the user's demand above normal, or of what it lacks if that is more."""
        return self._table(
            np.maximum(self.demand_kg_s - self.normal_kg_s, self.lacking_kg_s) * _DAY_S
        )

    @cached_property
    def storage_ratio(self) -> pd.DataFrame:
        """Eq. 8 per pipe and for the `network`: required over usable line pack."""
        ids, required = (
            self.network.link["id"][layout_of(self.network).pipes],
            self.required_linepack_kg.to_numpy(),
        )
        per_user = np.minimum(required / (self.stored_kg + 1e-9), 1e3)
        whole = required.sum(axis=1) / (self.usable_linepack_kg.sum() + 1e-9)
        ratios = np.column_stack([np.where(self._owner >= 0, per_user[:, self._owner], 0), whole])
        return pd.DataFrame(ratios, columns=pd.Index([*ids, "network"], name="pipe")).rename_axis(
            "scenario"
        )

    @cached_property
    def pipes(self) -> pd.DataFrame:
        """Weakest first: by how often the ratio passes 1, then by its 95th percentile."""
        ratio, capacity = (
            self.storage_ratio.iloc[:, :-1],
            self.network.link["capacity_kg_s"][layout_of(self.network).pipes],
        )
        table = {
            "serves": np.r_[self.user_ids, [""]][self._owner],
            "usable_linepack_t": self.usable_linepack_kg / 1e3,
            "chance_ratio_above_1": (ratio > 1).mean(),
            "ratio_median": ratio.median(),
            "ratio_p95": ratio.quantile(0.95),
            "chance_at_capacity": (self._pipe_flow_kg_s >= 0.999 * capacity).mean(axis=0),
        }
        return pd.DataFrame(table).sort_values(
            ["chance_ratio_above_1", "ratio_p95"], ascending=False
        )

    @cached_property
    def users(self) -> pd.DataFrame:
        before, after = self.satisfaction_before, self.satisfaction_after
        return pd.DataFrame(
            {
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
        outages = single_outages(self.network) if outages is None else _known(self.network, outages)
        if isinstance(self.demand, pd.DataFrame):
            samples = self.point.to_numpy()[None]
        else:
            samples = self.demand.sample(max(scenarios, per_outage), self.seed)
        parts = self._commands, self._state, self._users, samples * self._kg_s_per_unit, self._row_s
        stress = Stress(self.network, *parts, self.out_of_service)
        return pressure_risk(stress, outages, min(per_outage, len(samples)))

    @cached_property
    def pressure_risk(self) -> pd.DataFrame:
        """`stress`, with as many runs as take about a minute."""
        network = self.network
        runs = (
            _TRANSIENT_BUDGET
            * 3
            * _DAY_S
            / (len(self.point) * self._row_s)
            // len(build_grid(network, CELL_KM).link_from)
        )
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
        return self.stress(int(np.clip(runs / 2, 5, 200)), outages, per_outage)

    @property
    def outages(self) -> pd.DataFrame:
        """Worst first: how many users each outage is likely to take below minimum, and how soon."""
        grouped = self.pressure_risk.drop(index=NO_OUTAGE).groupby("outage")
        table = {
            "users_affected": grouped["chance"].sum(min_count=1),
            "earliest_h": grouped["earliest_h"].min(),
        }
        return pd.DataFrame(table).sort_values(
            ["users_affected", "earliest_h"], ascending=[False, True]
        )

    def save(self, folder: PathLike) -> None:
        """Write the tables, and `report.html`, which needs no other file."""
        from gaszoo.operations.supply.report import write_report

        for name in ("users", "pipes", "pressure_risk", "outages"):
            write_table(
                getattr(self, name).reset_index(),
                Path(folder) / f"{name.replace('_', '-')}.csv",
                index=False,
            )
        write_report(self, Path(folder) / "report.html")

    def __repr__(self) -> str:
        short = [
            (table < 1).any(axis=1).mean()
            for table in (self.satisfaction_before, self.satisfaction_after)
        ]
        return (
            f"In {len(self.demand_kg_s):,} scenarios, some user is short of gas in {short[0]:.1%} "
            f"before line pack and {short[1]:.1%} after. Weakest pipes: "
            f"{name_some(self.pipes.index[:3])}."
        )


def assess(network: Network, demand: "DemandForecast | pd.DataFrame", **options: Any) -> Assessment:
    """Whether the network can serve this demand. `Assessment` lists the options."""
    return Assessment(network, demand, **options)


def _known(network: Network, names: Sequence[str]) -> list[str]:
    valves = network.link["id"][network.link.of_kind("valve")]
    names, known = (
        [names] if isinstance(names, str) else list(names),
        {*single_outages(network), *valves},
    )
    for name in names:
        if name not in known:
            raise InputError(
                f"'{name}' is not a source, pipe, compressor, regulator or "
                f"valve.{suggest(name, known)}"
            )
    return names

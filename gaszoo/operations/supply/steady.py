"""The demand paper's equations 6 to 8 as distributions over scenarios of steady flow."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.engine.grid import build_grid
from gaszoo.errors import InputError, name_some, suggest
from gaszoo.intake.meanings import enter_table
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.operations.supply.allocation import allocate, arcs_of, linepack_owners
from gaszoo.operations.supply.demand import DAY_S, Demand
from gaszoo.operations.supply.hydraulics import Hydraulics
from gaszoo.operations.supply.operation import (
    CELL_KM,
    lowest_bar,
    normal_state,
    operating_commands,
    usable_linepack_kg,
)
from gaszoo.operations.supply.storage import (
    at_lasting_rates,
    drawing_on_storage,
    highest_site_bar,
    storage_table,
)
from gaszoo.operations.supply.transient import (
    single_outages,
    with_outages,
)

if TYPE_CHECKING:
    from gaszoo.models.demand.outcome import DemandForecast

MAX_SCENARIO_VALUES = 200_000_000
# Cells times scenarios that are solved for steady pressures, where those bind.
_STEADY_BUDGET = 100_000
# A site that keeps this share of its rate throughout need not be sparing.
_LASTING_SHARE = 0.9


class SteadySupply:
    """Arrays are [scenarios, users], for each scenario's day of highest demand.

    Args:
        network: Needs minimum pressures.
        demand: A demand forecast; or a table of demand, which is then the only scenario.
        schedule: Its last commands say how the network is run. Without any, a table of demand
            may hold them, or else it runs at its upper limits.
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
        self.network = require_network(network)
        self.demand = demand
        self.seed = seed
        self._demand = Demand(network, demand, schedule is not None)
        self.point = self._demand.point
        self.user_ids = pd.Index(network.node["id"][self._demand.nodes], name="user")
        if np.isnan(network.node["min_pressure_bar"]).all():
            raise InputError(
                f"the network has no min_pressure_bar to assess against; give one for "
                f"{name_some(self.user_ids)}"
            )
        if not 0 < scenarios * len(self.user_ids) <= MAX_SCENARIO_VALUES:
            raise InputError(f"scenarios times users must be from 1 to {MAX_SCENARIO_VALUES:,}")
        self.out_of_service = known_outages(network, out_of_service)
        self.normal_kg_s = self._demand.normal_kg_s(baseline)
        if schedule is None:
            schedule = self._demand.commands
        else:
            enter_table(self._demand.account, "schedule", network, schedule)
        self._commands, self.notes = operating_commands(
            network, schedule, self._demand.terminals, self.normal_kg_s
        )
        self._grid = build_grid(network, CELL_KM)
        self._state = normal_state(network, self._commands)
        self._count_storage()
        self.demand_kg_s = self._demand.peak_days_kg_s(scenarios, seed)
        self._allocate()

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """A row per column given, the forecast's included: read as what, or why not."""
        return self._demand.account.table()

    @property
    def _solved_links(self) -> int:
        """What the cost of a solve grows with."""
        return self._grid.cells + len(layout_of(self.network).devices)

    def _count_storage(self) -> None:
        """Whatever a site does in normal flow, it gives what it can when the network needs it."""
        network = self.network
        layout = layout_of(network)
        self.storage = storage_table(network, len(self.point) * self._demand.row_s)
        self._steady_network = at_lasting_rates(network, self.storage)
        highest_bar = highest_site_bar(network, self._state.place_bar)
        self._steady_commands = drawing_on_storage(network, self._commands, highest_bar)

        # A site that could run low saves its gas until the pressure falls, unless it has already.
        users = self._demand.nodes
        is_needed = (self._state.place_bar[users] < lowest_bar(network, users)).any()
        lasts = self.storage["lasting_rate_kg_s"] >= _LASTING_SHARE * self.storage["rate_now_kg_s"]
        normal_bar = self._state.place_bar[layout.terminals[layout.storages]]
        held_bar = np.where(lasts | is_needed, highest_bar, normal_bar)
        self._transient_commands = drawing_on_storage(network, self._commands, held_bar)
        if len(self.storage):
            rates = self.storage["lasting_rate_kg_s"].items()
            listed = name_some(f"{site} at {kg_s:.3g} kg/s" for site, kg_s in rates)
            self.notes.append(f"Storage counts at the rate that it can keep throughout: {listed}.")

    def _allocate(self) -> None:
        network = self.network
        layout = layout_of(network)
        nodes = self._demand.nodes
        out = np.isin(np.r_[network.node["id"], network.link["id"]], self.out_of_service)
        priority = np.nan_to_num(network.node["priority"][nodes], nan=np.inf)
        rank = np.unique(priority, return_inverse=True)[1]
        order = np.argsort(rank, kind="stable")
        allotted, flows = allocate(
            arcs_of(self._steady_network, self._steady_commands, out),
            nodes[order],
            np.r_[0, np.cumsum(np.bincount(rank))],
            np.ascontiguousarray(self.demand_kg_s[:, order]),
        )
        self._pipe_flow_kg_s = flows[:, layout.pipes]
        self.supplied_kg_s = self._arriving_kg_s(allotted[:, np.argsort(order)], rank)
        self.usable_linepack_kg = (
            usable_linepack_kg(network, self._state.place_bar)
            * ~out[len(network.node) + layout.pipes]
        )
        first_cells = np.argsort(self._grid.lanes.pipe)
        self._owner = linepack_owners(network, nodes, self._state.cell_flow[first_cells])
        owned = self._owner >= 0
        self.stored_kg = np.bincount(self._owner[owned], self.usable_linepack_kg[owned], len(nodes))
        lacking = self.demand_kg_s - self.supplied_kg_s
        self.lacking_kg_s = np.where(lacking > 1e-6 * self.demand_kg_s, lacking, 0.0)

    def _arriving_kg_s(self, allotted_kg_s: np.ndarray, rank: np.ndarray) -> np.ndarray:
        if not allotted_kg_s.any():
            return allotted_kg_s
        lost = self.out_of_service
        commands = with_outages(self.network, self._steady_commands, lost)
        hydraulics = Hydraulics(self._steady_network, commands, self._demand.terminals, rank, lost)
        most_solved = int(np.clip(_STEADY_BUDGET // self._solved_links, 10, 200))
        shares = hydraulics.shares(allotted_kg_s, most_solved)
        if (unsolved := np.isnan(shares[:, 0]).mean()) > 0:
            self.notes.append(
                f"{unsolved:.1%} of the scenarios have no steady state, and are judged by "
                "capacities alone."
            )
        return allotted_kg_s * np.nan_to_num(shares, nan=1.0)

    def _table(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=self.user_ids).rename_axis("scenario")

    @cached_property
    def satisfaction_before(self) -> pd.DataFrame:
        """Eq. 6, from the sources alone."""
        return self._table(1 - self.lacking_kg_s / (self.demand_kg_s + 1e-30))

    @cached_property
    def satisfaction_after(self) -> pd.DataFrame:
        """Eq. 6, with the user's line pack spent over the day."""
        lacking = np.maximum(self.lacking_kg_s - self.stored_kg / DAY_S, 0)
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
            np.maximum(self.demand_kg_s - self.normal_kg_s, self.lacking_kg_s) * DAY_S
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


def known_outages(network: Network, names: Sequence[str]) -> list[str]:
    """These ids, once each is found to be something that can be lost."""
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

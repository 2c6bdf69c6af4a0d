"""The demand that is assessed, from a forecast or a plain table, as scenarios in kg/s."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.intake.account import Account, Meaning
from gaszoo.intake.columns import bind, bound_values, slots_of
from gaszoo.intake.header import column_names
from gaszoo.intake.lookalikes import why_unbound
from gaszoo.intake.plans import read_plan
from gaszoo.models.demand.topology import user_nodes
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.cells import to_numbers
from gaszoo.tables.times import covered_seconds, in_time_order

if TYPE_CHECKING:
    from gaszoo.models.demand.outcome import DemandForecast

DAY_S = 86400.0


class Demand:
    """`point` has a column per user. `commands` has a plain table's other commands, if any.

    Args:
        network: Whose users these are.
        given: A forecast, or a table that is the only scenario.
        has_schedule: Whether the commands come from elsewhere.
    """

    def __init__(
        self, network: Network, given: "DemandForecast | pd.DataFrame", has_schedule: bool
    ) -> None:
        self.forecast = None if isinstance(given, pd.DataFrame) else given
        self.point = in_time_order(given)
        self.commands: pd.DataFrame | None = None
        self.account = Account()
        if self.forecast is None:
            self._sort_columns(network, has_schedule)
        else:
            self.account = self.account.joined(self.forecast.account)
        self.nodes = user_nodes(network, list(self.point))
        self.terminals = pd.Index(layout_of(network).terminals).get_indexer(self.nodes)
        self.row_s = DAY_S
        if len(self.point) > 1:
            self.row_s = float(covered_seconds(self.point.index, "demand")[-1])
        self.kg_s_per_unit = -bound_values(network, 0 * self.point + 1)[1][-1]
        if len(self.kg_s_per_unit) < len(self.nodes):
            raise InputError("each series of the forecast must be named <user>.demand_<unit>")

    def _sort_columns(self, network: Network, has_schedule: bool) -> None:
        table = self.point
        slots = slots_of(network)
        # This names all the unknown users at once.
        user_nodes(network, list(table.filter(regex=r"(?i)\.demand[\W_]")))
        binding = bind(network, column_names(table))
        slot_at = dict(zip(binding.position.tolist(), binding.slot.tolist(), strict=True))
        demands, commands, meanings = [], [], []
        for position, column in enumerate(table.columns):
            slot = slot_at.get(position)
            if slot is None:
                meanings.append(Meaning("", why_unbound(slots, column)))
            elif slots.meaning[slot][1] == "demand":
                demands.append(column)
                meanings.append(Meaning(slots.name(slot)))
            elif slot < slots.setpoints.start:
                meanings.append(Meaning("", "states are worked out from the demand"))
            elif has_schedule:
                meanings.append(Meaning("", "the schedule gives the commands"))
            else:
                commands.append(column)
                meanings.append(Meaning(slots.name(slot)))
        self.account.read("demand", table.columns, meanings)
        if not demands or table.empty:
            raise InputError("demand needs columns named <user>.demand_<unit>")
        self.point = pd.DataFrame({name: to_numbers(table[name]) for name in demands}, table.index)
        self.commands = table[commands] if commands else None
        if (is_blank := self.point.isna().any()).any():
            raise InputError(f"demand has blanks in {name_some(self.point.columns[is_blank])}")
        read_plan(network, self.point)  # refuses sentinels, running totals and the wrong sign

    def normal_kg_s(self, baseline: pd.DataFrame | None) -> np.ndarray:
        """Per user: the mean of `baseline`, which has the demand's columns, or else of `point`."""
        if baseline is None:
            return self.point.mean().to_numpy() * self.kg_s_per_unit
        normal = baseline.reindex(columns=self.point.columns).mean()
        if normal.isna().any():
            raise InputError(f"baseline has no {name_some(normal.index[normal.isna()])}")
        unused = Meaning("", "the demand has no such column")
        meanings = [Meaning("normal demand") if name in normal else unused for name in baseline]
        self.account.read("baseline", baseline.columns, meanings)
        return normal.to_numpy() * self.kg_s_per_unit

    def peak_days_kg_s(self, scenarios: int, seed: int) -> np.ndarray:
        """[scenarios, users]: the mean over each scenario's day of highest total demand."""
        whole_days = max(round(len(self.point) * self.row_s / DAY_S), 1)
        days = np.arange(len(self.point)) * self.row_s // DAY_S
        # A last part of a day joins the day before.
        days = np.minimum(days, whole_days - 1).astype(int)
        if self.forecast is None:
            means = self.point.groupby(days).mean().to_numpy()[None]
        else:
            means = self.forecast.sample_means(scenarios, days, seed)
        means = means * self.kg_s_per_unit
        return means[np.arange(len(means)), means.sum(axis=2).argmax(axis=1)]

    def samples_kg_s(self, scenarios: int, seed: int) -> np.ndarray:
        """[scenarios, rows, users]."""
        if self.forecast is None:
            return self.point.to_numpy()[None] * self.kg_s_per_unit
        return self.forecast.sample(scenarios, seed) * self.kg_s_per_unit

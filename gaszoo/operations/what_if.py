"""Ranking schedules by what the surrogate forecasts for each."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gaszoo.errors import CurtailmentWarning, InputError, SolveError
from gaszoo.intake.account import Account, with_inputs
from gaszoo.intake.meanings import enter_table
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.outcome import NetworkForecast
from gaszoo.network.network import Network, require_network

# By name: the column, and whether less of it is better.
CRITERIA = {
    "margin": ("pressure_margin_bar", False),
    "linepack": ("linepack_t", False),
    "energy": ("compressor_energy_mwh", True),
}
_GROUP = 512
# Of the line pack: the forecast cannot tell a smaller loss from none.
_KEPT_WITHIN = 5e-4


def what_if(
    model: Surrogate,
    history: pd.DataFrame,
    schedules: Mapping[str, pd.DataFrame] | Sequence[pd.DataFrame],
    *,
    network: Network | None = None,
    rank_by: str = "margin",
) -> pd.DataFrame:
    """One row per schedule, best first by `margin`, `linepack` or `energy`.

    Schedules that curtail a user or cross a limit come after all that do not, and
    those that cannot be solved come last. Energy ranks only those that keep their line pack; the
    others follow, by how little they spend. The result's `inputs` accounts for the history, and
    for the first schedule with each set of columns.
    """
    network = require_network(network)
    if rank_by not in CRITERIA:
        raise InputError(f"rank_by is '{rank_by}', but must be one of {', '.join(CRITERIA)}")
    if not isinstance(model, Surrogate):
        raise InputError("what-if needs a surrogate, such as surrogate-6h")
    if isinstance(schedules, pd.DataFrame) or not len(schedules):
        raise InputError("give a list of schedules, or a dictionary of them by name")
    named = dict(schedules if isinstance(schedules, Mapping) else enumerate(schedules))
    futures = list(named.values())
    # A schedule that cannot be solved is found by halving the group that it is in.
    at_once = max(_GROUP, model.physics().cases_at_once(network, len(futures)))
    firsts: list[NetworkForecast] = []

    def scores_of(forecast: NetworkForecast) -> dict[str, float | str]:
        if not firsts:
            firsts.append(forecast)
        return forecast.scores() | {"is_on_spec": float(forecast.keeps_gas_limits)}

    def scored(some: list[pd.DataFrame]) -> list[dict[str, float | str]]:
        try:
            return model.map_forecasts(scores_of, history, some, network=network)
        except SolveError as error:
            half = len(some) // 2
            return scored(some[:half]) + scored(some[half:]) if half else [{"error": str(error)}]

    with warnings.catch_warnings(action="ignore", category=CurtailmentWarning):
        rows = [
            row for i in range(0, len(futures), at_once) for row in scored(futures[i : i + at_once])
        ]
    table = pd.DataFrame(rows, pd.Index(list(named), name="schedule"))
    if "curtailed_t" not in table:
        raise SolveError(rows[0]["error"])
    is_served = table["curtailed_t"] == 0
    keeps_limits = (table["pressure_margin_bar"] > -1e-4) & (table["over_capacity_kg_s"] == 0)
    keeps_limits &= table.pop("is_on_spec") == 1
    table.insert(0, "feasible", is_served & keeps_limits)
    start_t = firsts[0].linepack.total
    table.insert(
        table.columns.get_loc("linepack_t") + 1, "linepack_change_t", table["linepack_t"] - start_t
    )
    column, ascending = CRITERIA[rank_by]
    spent_t = _spent_t(table, _KEPT_WITHIN * start_t) if rank_by == "energy" else 0.0
    order = {"feasible": False, "curtailed_t": True, "spent_t": True, column: ascending}
    table = table.assign(spent_t=spent_t)
    table = table.sort_values(list(order), ascending=list(order.values()), kind="stable")
    table = table.drop(columns="spent_t")
    table.insert(0, "rank", range(1, len(table) + 1))
    return with_inputs(table, _inputs(network, firsts[0].account, named))


def _spent_t(table: pd.DataFrame, tolerance_t: float) -> pd.Series:
    """The line pack that each schedule gives up, beyond what every feasible one has to."""
    change_t = table["linepack_change_t"]
    rivals_t = change_t[table["feasible"]] if table["feasible"].any() else change_t
    spent_t = min(rivals_t.max(), 0.0) - change_t
    return spent_t.where(spent_t > tolerance_t, 0.0)


def _inputs(
    network: Network, first: Account, schedules: Mapping[Any, pd.DataFrame]
) -> pd.DataFrame:
    account = first.only("history")
    headers: list[pd.Index] = []
    for name, schedule in schedules.items():
        if isinstance(schedule, pd.DataFrame) and not any(map(schedule.columns.equals, headers)):
            headers.append(schedule.columns)
            enter_table(account, f"schedule {name}", network, schedule)
    return account.table()

"""Ranking schedules by what the surrogate forecasts for each."""

import warnings
from collections.abc import Mapping, Sequence

import pandas as pd

from gaszoo.errors import CurtailmentWarning, InputError, SolveError
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network

# By name: the column, and whether less of it is better.
CRITERIA = {
    "margin": ("pressure_margin_bar", False),
    "linepack": ("linepack_t", False),
    "energy": ("compressor_energy_mwh", True),
}
_STATES_AT_ONCE = 2_000_000


def what_if(
    model: Surrogate,
    history: pd.DataFrame,
    schedules: Mapping[str, pd.DataFrame] | Sequence[pd.DataFrame],
    *,
    network: Network | None = None,
    rank_by: str = "margin",
) -> pd.DataFrame:
    """One row per schedule, best first by `margin`, `linepack` or `energy`.

    Schedules that curtail a user or cross a pressure limit come after all that do not, and
    those that cannot be solved come last.
    """
    network = require_network(network)
    if rank_by not in CRITERIA:
        raise InputError(f"rank_by is '{rank_by}', but must be one of {', '.join(CRITERIA)}")
    if not isinstance(model, Surrogate):
        raise InputError("what-if needs a surrogate, such as surrogate-6h")
    if isinstance(schedules, pd.DataFrame) or not len(schedules):
        raise InputError("give a list of schedules, or a dictionary of them by name")
    named = dict(schedules if isinstance(schedules, Mapping) else enumerate(schedules))
    futures, at_once = list(named.values()), max(_STATES_AT_ONCE // layout_of(network).states, 1)

    def scored(some: list[pd.DataFrame]) -> list[dict[str, float | str]]:
        try:
            return [f.scores() for f in model.forecast_many(history, some, network=network)]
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
    table.insert(
        0, "feasible", (table["curtailed_t"] == 0) & (table["pressure_margin_bar"] > -1e-4)
    )
    column, ascending = CRITERIA[rank_by]
    order = ["feasible", "curtailed_t", column]
    table = table.sort_values(order, ascending=[False, True, ascending], kind="stable")
    table.insert(0, "rank", range(1, len(table) + 1))
    return table

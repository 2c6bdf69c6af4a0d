"""What a fine-tune found."""

from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from gaszoo.intake.account import Account

_ROWS_SHOWN = 10


@dataclass
class Report:
    """`scores` has the held-out error before, after and of a naive baseline, per quantity.

    `inputs` has a row per column of the data, as `Forecast.inputs` does.
    """

    title: str
    scores: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    inputs: pd.DataFrame = field(default_factory=lambda: Account().table())

    def to_json(self) -> dict[str, Any]:
        def plain(table: pd.DataFrame) -> Any:
            return table.astype(object).where(table.notna(), None).to_dict("split")

        tables = {name: plain(table) for name, table in self.tables.items()}
        return {
            "title": self.title,
            "scores": plain(self.scores),
            "notes": self.notes,
            "tables": tables,
            "inputs": self.inputs.to_dict("list"),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        tables = {name: pd.DataFrame(**table) for name, table in saved["tables"].items()}
        report = cls(saved["title"], pd.DataFrame(**saved["scores"]), saved["notes"], tables)
        if "inputs" in saved:
            report.inputs = pd.DataFrame(saved["inputs"]).astype({"used": bool})
        return report

    def __str__(self) -> str:
        def text(table: pd.DataFrame) -> str:
            return table.head(_ROWS_SHOWN).to_string(float_format="%.4g".__mod__)

        tables = [f"{name}, largest first:\n{text(t)}" for name, t in self.tables.items() if len(t)]
        parts = [f"{self.title}\n{text(self.scores)}", *tables, "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

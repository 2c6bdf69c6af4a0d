"""The demand paper's Table 3, its comparison of horizons, and its supply scenarios."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.datamodules.demand import DemandData, Source
from gaszoo.models.demand.scoring import forecaster_of, replay_forecasts, score_forecasts
from gaszoo.operations.supply.assess import assess
from gaszoo.papers.study import Study, adam, until_plateau
from gaszoo.scenarios.supply_cases import BASELINE, supply_network
from gaszoo.training.data import share_of
from gaszoo.zoo.loading import load

_MODELS = {
    "gcn-gru": "gcn-gru",
    "gcn-lstm": "gcn-lstm",
    "gcn-bigru": "gcn-bigru",
    "gcn-bilstm": "72h-paper",
}
_HORIZONS = (24, 48, 72)
# The paper's totals, in 10,000 sm3/d.
_TOTALS = {"A": 3049.1, "B": 3569.0, "C": sum(BASELINE)}


def rebuild(study: Study) -> None:
    study.table("table-4", "The 15-node case: users short of gas", supply_scenarios())
    days = study.pick(60, 730, 1458)
    sets: dict[str, tuple[int, Source | None]] = {"27 users": (27, None), "14 users": (14, None)}
    sets |= {Path(source.path).stem: (0, source) for source in study.tables}
    sized = study.pick(
        ["--trainer.max_steps=1"],
        [*until_plateau(0.003, patience=3, most_epochs=300), "--trainer.limit_train_batches=100"],
        # The recipe has the paper's early stopping.
        [*adam(0.0005), "--trainer.max_epochs=200"],
    )
    plans = [(name, 72) for name in _MODELS] + [("gcn-bilstm", hours) for hours in _HORIZONS[:-1]]
    if study.size == "tiny":
        sets, plans = dict(list(sets.items())[1:]), plans[3:5]
    models: dict[str, Any] = study.train(
        {
            f"{label}-{name}-{hours}": [
                f"--config=demand-{_MODELS[name]}",
                *(
                    f"--data.{key}={value}"
                    for key, value in (("users", users), ("days", days), ("horizon", hours))
                ),
                *study.data_arguments(source),
                *sized,
            ]
            for label, (users, source) in sets.items()
            for name, hours in plans
        }
    )
    scores = {}
    ours: Any = load("demand-72h")
    for label, (users, source) in sets.items():
        data = DemandData([source] if source else None, users=users, days=days)
        panel, network = data.the_only_panel()
        test = share_of(panel.seen, "test", data.val, data.test)
        origins = range(test.start, test.stop - 72, 101 if len(test) < 5000 else 269)
        for hours in sorted({hours for _, hours in plans}):
            rivals = {name: models[f"{label}-{name}-{hours}"] for name, h in plans if h == hours}
            forecasters = {
                name: forecaster_of(model, network)
                for name, model in (rivals | {"demand-72h": ours}).items()
            }
            # The paper's model reads no weather, so ours gets none ahead either.
            scores[label, hours] = score_forecasts(
                replay_forecasts(panel, forecasters, origins, hours, False)
            ).assign(origins=len(origins))
    table = pd.concat(scores, names=["data", "hours"])
    study.table(
        "table-3", "72 h ahead; the two networks' demand is generated", table.xs(72, level="hours")
    )
    shown = table[table.index.isin(["gcn-bilstm", "demand-72h", "seasonal naive"], "model")]
    study.table("figure-9", "By horizon", shown[["wape_pct", "mape_pct", "coverage_90_pct"]])


def supply_scenarios() -> pd.DataFrame:
    """Each user's demand rises in proportion, since the paper gives only the totals."""
    names, day = [f"user{n}.demand_sm3_d" for n in range(1, 15)], pd.DatetimeIndex(["2026-01-05"])
    normal, found = pd.DataFrame([np.array(BASELINE) * 1e4], day, names), {}
    for name, backup in (("A", False), ("B", False), ("C", False), ("C", True)):
        demand = normal * _TOTALS[name] / sum(BASELINE)
        result = assess(
            supply_network(backup=backup),
            demand,
            baseline=normal,
            out_of_service=["pipe6"] * (name == "C"),
        )
        table = pd.DataFrame(
            {
                "satisfaction_before": result.satisfaction_before.iloc[0],
                "satisfaction_after": result.satisfaction_after.iloc[0],
                "available_hours": result.available_hours.iloc[0],
                "transient_hours": result.stress(outages=[]).loc["none", "earliest_h"],
            }
        )
        found[name + " with backup" * backup] = table[table["satisfaction_before"] < 1]
    return pd.concat(found, names=["scenario"])

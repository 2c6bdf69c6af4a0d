"""The daily-load paper's Table 4, and its ablations (Tables 5 to 7, Figure 12)."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import pyplot

from gaszoo.datamodules.load import LoadData
from gaszoo.models.demand.scoring import forecaster_of, replay_forecasts, score_forecasts
from gaszoo.papers.study import Study, adam, until_plateau
from gaszoo.tables.io import write_table
from gaszoo.training.data import share_of
from gaszoo.zoo.loading import load

_PAPER = "--config=load-40d-paper"
_SAMPLING_FACTORS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.8, 1.0)
# r acts only on repaired days, and a sound series has almost none.
_DAMAGED = "--data.damaged_share=0.2"
# By table: its title, and each rival of the full model with its arguments.
_TABLES = {
    "table-4": (
        "Models",
        {name: [f"--config=load-{name}"] for name in ("bp", "transformer", "tft")},
    ),
    "table-5": (
        "The difference loss",
        {"no difference loss": [_PAPER, "--model.net.difference_loss=false"]},
    ),
    "figure-9": ("Feature selection", {"all features": [_PAPER, "--model.net.select=false"]}),
    "table-6": ("Next-day features", {"no next day": [_PAPER, "--model.net.next_day=false"]}),
    "figure-12": (
        "Days of weather, 7 in the full model",
        {f"{n} days": [_PAPER, f"--model.net.window={n}"] for n in (3, 14)},
    ),
    "table-7": (
        "Sampling factor, with a fifth of the training days damaged; the full model had none",
        {f"r = {r}": [_PAPER, _DAMAGED, f"--data.sampling_factor={r}"] for r in _SAMPLING_FACTORS},
    ),
}


def rebuild(study: Study) -> None:
    rivals = {"paper": [_PAPER]} | {
        name: run for _, runs in _TABLES.values() for name, run in runs.items()
    }
    if not find_spec("pytorch_forecasting"):
        print("TFT is left out, because the tft extra is not installed.")
        del rivals["tft"]
    rivals = dict(list(rivals.items())[: study.pick(2, None, None)])
    sets = {Path(source.path).stem: source for source in study.tables} or {"generated city": None}
    sized = study.pick(
        ["--trainer.max_steps=1"],
        until_plateau(0.003, patience=3, most_epochs=500),
        [
            *adam(0.001),
            "--lr_scheduler=ExponentialLR",
            "--lr_scheduler.gamma=0.99",
            "--trainer.max_epochs=5000",
        ],
    )
    models: dict[str, Any] = study.train(
        {
            f"{label}-{name}": [*run, *study.data_arguments(source), *sized]
            for label, source in sets.items()
            for name, run in rivals.items()
        }
    )
    scores = {}
    for label, source in sets.items():
        data = LoadData(tables=[source] if source else None)
        panel, _ = data.the_only_panel()
        test = share_of(panel.seen, "test", data.val, data.test)
        chosen: dict[str, Any] = {name: models[f"{label}-{name}"] for name in rivals} | {
            "load-40d": load("load-40d")
        }
        origins = range(test.start, test.stop - 40, study.pick(200, 11, 1))
        rows = replay_forecasts(
            panel, {name: forecaster_of(m) for name, m in chosen.items()}, origins, 40
        )
        print(f"{label}: {len(origins)} forecasts")
        rows["days"] = rows["heating"].map({True: "heating", False: "other"})
        scores[label] = (
            score_forecasts(rows, "days", "lead")["mape_pct"].unstack().sort_index(axis=1)
        )
    by_lead = pd.concat(scores, names=["data"])
    write_table(by_lead, study.folder / "mape-by-lead-day.csv")
    tens = (
        by_lead.T.groupby(lambda lead: f"{(lead - 1) // 10 * 10 + 1:02}-{(lead + 9) // 10 * 10}")
        .mean()
        .T
    )
    for file, (title, runs) in _TABLES.items():
        names = ["paper", *runs, *(["load-40d", "seasonal naive"] if file == "table-4" else [])]
        study.table(
            file,
            f"{title}: MAPE in % by lead day, with observed weather",
            tens[tens.index.isin(names, "model")],
        )
        study.figure(file, _curves(by_lead[by_lead.index.isin(names, "model")]))


def _curves(by_lead: pd.DataFrame) -> Any:
    groups = by_lead.groupby(["data", "days"])
    figure, panels = pyplot.subplots(
        1, len(groups), figsize=(4 * len(groups), 3.5), layout="constrained", squeeze=False
    )
    for axes, ((label, days), rows) in zip(panels[0], groups, strict=True):
        rows.droplevel(["data", "days"]).T.plot(
            ax=axes, title=f"{label}, {days} days", ylabel="MAPE, %"
        )
    return figure

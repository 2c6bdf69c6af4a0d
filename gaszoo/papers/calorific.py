"""The calorific paper's Tables 2 and 4 to 6, its missing-data study, and its error CDFs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot

from gaszoo.datamodules.calorific import (
    MISSING,
    NOISE_LEVELS,
    CalorificData,
    most_variable,
    paper_record,
)
from gaszoo.papers.study import Study, adam, point_scores, until_plateau
from gaszoo.scenarios.arima import describe_series, imitate
from gaszoo.scenarios.mixing import stand_in_records
from gaszoo.zoo.loading import load

_HORIZONS = (2, 5, 8, 10, 15)
_BASELINES = ("svr", "bpnn", "cnn", "lstm")
Forecasts = dict[str, np.ndarray]


def rebuild(study: Study) -> None:
    original = stand_in_records()["demand"]
    drawn = {"original (a stand-in)": original, "generated": imitate(original, 10_000)[0]}
    study.table("table-2", "An ARIMA draw beside its original", describe_series(drawn))

    hours = study.pick(600, 10_000, 10_000)
    target = most_variable(paper_record(hours, 0).true)
    cases: dict[str, dict[str, Any]] = {f"{h}h": {"horizon": h} for h in (1, *_HORIZONS)}
    cases |= {f"noise-{100 * level:g}": {"horizon": 2, "noise": level} for level in NOISE_LEVELS}
    cases |= {f"data-{mode}": {"horizon": 2, "missing": mode} for mode in list(MISSING)[1:]}
    if study.size == "tiny":
        cases = {name: cases[name] for name in ("1h", "2h", "noise-2.5", "data-E")}

    def arguments(recipe: str, case: dict[str, Any]) -> list[str]:
        data = case | {"hours": hours, "targets": [target]}
        return [
            f"--config=calorific-{recipe}",
            *_training(study, recipe, is_ranked=case["horizon"] == 1),
            *(f"--data.{k}={v}" for k, v in data.items()),
        ]

    runs = {name: arguments("15h-paper", case) for name, case in cases.items()}
    models = study.train(
        runs
        | {
            kind: arguments(kind, cases["1h"])
            for kind in study.pick(_BASELINES[:1], _BASELINES, _BASELINES)
        }
    )
    results = {}
    for name, case in cases.items():
        rivals = {kind: models[kind] for kind in _BASELINES if name == "1h" and kind in models}
        data = CalorificData(hours=hours, targets=[target], **case)
        results[name] = _forecasts(data, rivals | {"cnn-lstm": models[name]}, study.pick(20, 3, 1))

    groups = {
        "table-4": ("Models, 1 h ahead", ["1h"]),
        "table-5": ("At the end of each horizon", [f"{h}h" for h in _HORIZONS]),
        "table-6": ("Input noise in %, 2 h ahead", [name for name in cases if "noise" in name]),
        "missing-data": (
            "Missing inputs, 2 h ahead; 2h lacks none",
            ["2h", *(n for n in cases if "data" in n)],
        ),
    }
    for file, (title, names) in groups.items():
        chosen = {name: results[name] for name in names if name in results}
        rows = {
            (name, who): point_scores(values, found["truth"]) | {"forecasts": len(values)}
            for name, found in chosen.items()
            for who, values in found.items()
            if who != "truth"
        }
        study.table(file, f"{title}: {target}, simulated", pd.DataFrame(rows).T)
        study.figure(f"{file}-cdf", _error_cdfs(chosen))


def _training(study: Study, recipe: str, is_ranked: bool) -> list[str]:
    """The models are ranked at 1 h, so even the default size trains those runs to their end."""
    to_the_end = until_plateau(0.001, patience=5, most_epochs=300)
    brief = ["--trainer.max_epochs=40", "--model.net.width=64"]
    return study.pick(
        ["--trainer.max_steps=1", "--model.net.width=8"],
        to_the_end if is_ranked or study.size == "long" else brief,
        ["--optimizer=SGD", "--optimizer.lr=0.01"] if recipe == "bpnn" else adam(0.001),
    )


def _forecasts(data: CalorificData, models: dict[str, Any], stride: int) -> Forecasts:
    """Every model gets the same history, and nothing about the future."""
    network, seen, true = data.the_record()
    assert data.targets is not None
    (target,), origins = (
        data.targets,
        np.arange(len(seen) * 9 // 10, len(seen) - data.horizon, stride),
    )
    found = {"truth": true[target].to_numpy()[origins + data.horizon - 1]}
    if data.missing != "E":
        models = models | {"calorific-15h": load("calorific-15h")}
    with warnings.catch_warnings(action="ignore"):
        for name, model in models.items():
            ahead = (
                model.forecast(seen[:o], true[o : o + data.horizon][[]], network=network)
                for o in origins
            )
            found[name] = np.array([forecast.point[target].iloc[-1] for forecast in ahead])
    return found | {"last value held": seen.get(target, true[target]).to_numpy()[origins - 1]}


def _error_cdfs(results: dict[str, Forecasts]) -> Any:
    figure, panels = pyplot.subplots(
        1, len(results), figsize=(1 + 3.5 * len(results), 3.8), squeeze=False, layout="constrained"
    )
    for axes, (name, found) in zip(panels[0], results.items(), strict=True):
        for who in list(found)[1:]:
            axes.ecdf(100 * np.abs(found[who] / found["truth"] - 1), label=who)
        axes.set(title=name, xlabel="relative error, %", xscale="log", xlim=(1e-3, 10))
    panels[0, 0].legend(frameon=False, fontsize=8)
    return figure

"""demand-72h and load-40d on measured demand, beside the forecasters that users would pick.

python benchmarks/demand.py FOLDER [SET ...] [--chronos]    FOLDER holds the sets' Parquet files
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import show
from xgboost import XGBRegressor

import gaszoo
from gaszoo.models.demand.checks import screened
from gaszoo.models.demand.degree_days import degree_day_forecast
from gaszoo.models.demand.panel import Asked, Reading
from gaszoo.models.demand.reading import read_record
from gaszoo.models.demand.scoring import forecaster_of, replay_forecasts, score_forecasts
from gaszoo.models.demand.weather_error import USUAL

SETS = {
    "france-hourly": ("FR", "Europe/Paris", "2019-01-01", "2020-01-04"),
    "cambridge-hourly": ("GB-ENG", "Europe/London", "2019-01-01", "2020-01-04"),
    "france-daily": ("FR", "Europe/Paris", "2019-01-01", "2020-02-10"),
    "saskatchewan-daily": ("CA-SK", "America/Regina", "2021-11-01", "2023-10-31"),
}
# By lead in days. Archives reach 7, and the last is extrapolated.
ARCHIVED_ERRORS_C = ([0, 1, 3, 7, 14], [1.23, 1.47, 2.28, 3.86, 5.0])


def celsius_of(view):
    return pd.DataFrame(view.with_own_weather().temperature).interpolate(limit_direction="both")


def tree_inputs(view):
    """Per series and lead: recent demand, the naive forecast, the weather and the calendar."""
    week, seen, celsius = 7 * view.pace.per_day, view.seen, celsius_of(view)
    demand, slow = (
        pd.DataFrame(view.demand[:seen]).ffill().fillna(0).to_numpy(),
        celsius.ewm(halflife=view.pace.per_day).mean().to_numpy(),
    )
    level = demand[-4 * week :].mean(axis=0) + 1e-3
    leads = np.arange(len(celsius) - seen)
    recent = [demand[-n:].mean(axis=0) / level for n in (1, view.pace.per_day, week)]
    yesterday = demand[leads % view.pace.per_day - view.pace.per_day] / level
    weather = [
        celsius.to_numpy()[seen:],
        slow[seen:],
        slow[seen - 1],
        slow[seen - 4 * week : seen].mean(axis=0),
    ]
    calendar = (
        view.calendar[["off", "saturday", "year_angle", "day_angle"]][seen:].to_numpy().T[..., None]
    )
    parts = np.broadcast_arrays(
        *recent, view.naive() / level, yesterday, *weather, *calendar, leads[:, None]
    )
    return np.stack(parts, axis=-1).reshape(-1, len(parts)), level


def boosted_trees(panel, test_from):
    horizon, inputs, targets = panel.pace.horizon, [], []
    first = max(60 * panel.pace.per_day, test_from - 1500 * panel.pace.per_day)
    for origin in range(first, test_from - horizon, 101 if panel.pace.per_day > 1 else 3):
        features, level = tree_inputs(panel.at(origin, horizon, 60 * panel.pace.per_day))
        inputs.append(features)
        targets.append((panel.demand[origin : origin + horizon] / level).ravel())
    inputs, targets = np.vstack(inputs), np.concatenate(targets)
    usable = targets < 20
    trees = XGBRegressor(n_estimators=300, learning_rate=0.05, objective="reg:absoluteerror").fit(
        inputs[usable], targets[usable]
    )

    def forecast(view):
        features, level = tree_inputs(view)
        return (np.maximum(trees.predict(features).reshape(-1, len(level)), 0) * level,)

    return forecast


def chronos():
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def forecast(view):
        past, ahead = slice(max(view.seen - 2048, 0), view.seen), slice(view.seen, None)
        celsius, off = celsius_of(view).to_numpy(), view.calendar["off"].to_numpy()
        inputs = [
            {"target": view.demand[past, k]}
            | {
                f"{when}_covariates": {"celsius": celsius[rows, k], "off": off[rows]}
                for when, rows in (("past", past), ("future", ahead))
            }
            for k in range(len(view.names))
        ]
        found, _ = pipeline.predict_quantiles(inputs, len(celsius) - view.seen, [0.5, 0.05, 0.95])
        return tuple(torch.cat(found).clamp(min=0).numpy().T)

    return forecast


def total_coverage_pct(model, panel, origins):
    inside = []
    for origin in origins:
        view = screened(panel.at(origin, panel.pace.horizon))
        asked = Asked.steps_of(view, panel.pace.horizon)
        low, high = np.quantile(
            model.forecast_panel(view, asked).sample(1000).sum(axis=2), [0.05, 0.95], axis=0
        )
        total = panel.demand[origin : origin + panel.pace.horizon].sum(axis=1)
        inside += [*((low <= total) & (total <= high))[~np.isnan(total)]]
    return 100 * np.mean(inside)


def winter_coverage_pct(model, panel, origins, allow_for_error):
    """By day ahead, with errors of the size of archived forecasts' added to the temperature."""
    rng = np.random.default_rng(0)
    per_day = panel.pace.per_day
    lead_days = np.arange(1, min(panel.pace.horizon, 14 * per_day) + 1) / per_day
    error_c = np.interp(lead_days, *ARCHIVED_ERRORS_C)
    covariance = np.outer(error_c, error_c) * np.exp(-np.abs(lead_days[:, None] - lead_days) / 2)

    def forecast_weather(view):
        view = view.without_weather(view.seen + len(lead_days))
        errors = rng.multivariate_normal(0 * error_c, covariance)
        view.temperature[view.seen : view.seen + len(errors)] += errors[:, None]
        return USUAL.allowed_for(view) if allow_for_error else view

    winter = [origin for origin in origins if panel.calendar.index[origin].month in (11, 12, 1, 2)]
    repeated = np.repeat(winter, 200 // len(winter))
    rows = replay_forecasts(
        panel, {"ours": forecaster_of(model)}, repeated, len(lead_days), forecast_weather
    )
    by_day = score_forecasts(rows.assign(day=(rows["lead"] - 1) // per_day), "day").loc["ours"]
    return " ".join(f"{share:.0f}" for share in by_day["coverage_90_pct"])


def compare(path, with_chronos, weights):
    country, timezone, start, stop = SETS[path.stem]
    table = gaszoo.read_table(path).filter(regex=r"\.(demand_|temperature_c)")
    model = gaszoo.load(weights or ("demand-72h" if "hourly" in path.stem else "load-40d"))
    panel, *_ = read_record(table, model.pace, Reading(country, timezone))
    first, last = panel.calendar.index.searchsorted([start, stop])
    origins = range(first, last - model.pace.horizon, 269 if "hourly" in path.stem else 11)
    began = time.perf_counter()
    tuned = gaszoo.finetune(
        model, table[table.index < start], country=country, timezone=timezone, progress=False
    )
    tuning_s, ours = time.perf_counter() - began, forecaster_of(model)
    forecasters = {
        "degree-day ridge": lambda view: (degree_day_forecast(view),),
        "XGBoost": boosted_trees(panel, first),
        **({"Chronos-2": chronos()} if with_chronos else {}),
        "ours, as loaded": ours,
        "ours, fine-tuned": forecaster_of(tuned),
        "ours, with no weather ahead": lambda view: ours(view.without_weather(view.seen)),
    }
    rows = {}
    for name, forecaster in forecasters.items():
        began = time.perf_counter()
        found = replay_forecasts(panel, {name: forecaster}, origins, model.pace.horizon)
        ms = 1e3 * (time.perf_counter() - began) / len(origins) / len(panel.names)
        for label, scores in score_forecasts(found).iloc[::-1].iterrows():
            rows[label] = {
                "": label,
                "WAPE": f"{scores['wape_pct']:.2f}",
                "coverage of 90%": f"{scores['coverage_90_pct']:.1f}",
            }
        rows[name]["ms per series"] = ms
    total = total_coverage_pct(model, panel, origins)
    show(
        f"{path.stem}: fine-tuned in {tuning_s:.0f} s; the total's 90% interval covers "
        f"{total:.1f}%",
        list(rows.values()),
    )
    for label, allows in (("allowed for", True), ("taken as exact", False)):
        covered = winter_coverage_pct(model, panel, origins, allows)
        print(f"Winter coverage by day, with the weather's error {label}: {covered}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--chronos", action="store_true", help="needs the benchmarks extra")
    parser.add_argument("--weights", help="a model's folder, in place of the shipped one")
    options = parser.parse_args()
    for name in options.sets:
        compare(options.folder / f"{name}.parquet", options.chronos, options.weights)

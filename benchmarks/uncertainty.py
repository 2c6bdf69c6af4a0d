"""How often the surrogate's 90% interval holds the true pressure, at metered nodes and others.

python benchmarks/uncertainty.py [FOLDER]    FOLDER holds examples/faults
"""

import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from timing import show

import gaszoo
from gaszoo.scenarios.arima import wander

COMMANDS = r"\.(?:set_|demand|supply|open|running)"
TUNED_ROWS = 10 * 48
SEEDS = range(40_000_011, 40_000_017)


class Plant(NamedTuple):
    """The first `tuned_rows` of `record` are for fine-tuning. `plan` has the true commands."""

    network: gaszoo.Network
    record: pd.DataFrame
    plan: pd.DataFrame
    true: pd.DataFrame
    tuned_rows: int


def example(folder):
    clean = gaszoo.read_table(folder / "clean.csv")
    record = pd.concat([clean, gaszoo.read_table(folder / "none" / "record.csv")])
    plan = gaszoo.read_table(folder / "plan.csv")
    true = gaszoo.read_table(folder / "none" / "true-states.parquet")
    return Plant(gaszoo.read_network(folder / "network"), record, plan, true, len(clean))


def generated(seed):
    """A worn random network whose demand follows the day and the weather, and is partly metered."""
    rng = np.random.default_rng(seed)
    network, typical = gaszoo.random_case(seed)
    variation = gaszoo.Variation("daily", 14 * 24, 30, 12, 0.3, 0.01, 0.0, 0.0)
    (plan,) = gaszoo.random_schedules(network, typical, variation=variation, seed=seed)
    demands = plan.filter(like=".demand_").columns
    weather = 0.06 * wander(rng, (len(plan), 1), 60)
    plan[demands] *= 0.85 * np.exp(weather + 0.04 * wander(rng, plan[demands].shape, 6))

    links = network.links
    wear = np.exp(rng.uniform(0, 0.3) + rng.uniform(0.04, 0.15) * rng.normal(size=len(links)))
    links["friction_factor"] = links["friction_factor"].fillna(0.011).where(links["kind"] == "pipe")
    worn = network.replace(links=links.assign(friction_factor=links["friction_factor"] * wear))
    true = gaszoo.simulate(worn, plan, cell_km=4, step_s=180)

    pressures = true.filter(like=".pressure_bar")
    metered = pressures.sample(frac=rng.uniform(0.15, 0.45), axis=1, random_state=seed % 1000)
    noisy = metered * (1 + rng.choice([3e-4, 5e-4, 1e-3]) * rng.normal(size=metered.shape))
    logged = plan.copy()
    bias = 0.005 * rng.normal(size=len(demands))
    logged[demands] *= 1 + bias + 0.005 * rng.normal(size=plan[demands].shape)
    return Plant(network.replace(links=links), logged.join(noisy), plan, true, TUNED_ROWS)


def situations(plant, row):
    """By name, a history that ends before this row of the record, and a future."""
    history = plant.record[:row]
    future = plant.plan.loc[plant.record.index[row : row + 12]].filter(regex=COMMANDS)
    blind = history.copy()
    blind.iloc[-24:] = np.nan
    return {
        "commands given": (history, future),
        "no demand": (history, future.drop(columns=future.filter(like=".demand_").columns)),
        "no future": (history, None),
        "12 blank hours": (blind, future),
        "2 h of history": (history[-4:], future),
    }


def scored(model, plant, names=None, every=17):
    """A row per situation, over the pressures of all nodes."""
    is_metered = plant.true.filter(like=".pressure_bar").columns.isin(plant.record.columns)
    found = {}
    for row in range(plant.tuned_rows + 4, len(plant.record) - 12, every):
        for name, (history, future) in situations(plant, row).items():
            if names is None or name in names:
                forecast = model.forecast(history, future, network=plant.network)
                true = plant.true.filter(like=".pressure_bar").loc[forecast.point.index]
                tables = forecast.point, *forecast.interval(0.9)
                found.setdefault(name, []).append([t[true.columns] / true - 1 for t in tables])
    rows = []
    for name, forecasts in found.items():
        error, low, high = 100 * np.array(forecasts).swapaxes(0, 1)
        is_inside = (low <= 0) & (high >= 0)
        rows.append(
            {
                "situation": name,
                "mean error": np.abs(error).mean(),
                "median width": np.median(high - low),
                "coverage": 100 * is_inside.mean(),
                "metered": 100 * is_inside[..., is_metered].mean(),
                "unmetered": 100 * is_inside[..., ~is_metered].mean(),
            }
        )
    return pd.DataFrame(rows)


def tuned_and_not(plant):
    model = gaszoo.load("surrogate-6h")
    table = plant.record[: plant.tuned_rows]
    tuned = gaszoo.finetune(model, table, network=plant.network, progress=False)
    scores = {
        "tuned": scored(tuned, plant),
        "as loaded": scored(model, plant, ["commands given"], 41),
    }
    return pd.concat(scores, names=["model"]).reset_index("model")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) > 1:
        scores = tuned_and_not(example(Path(sys.argv[1]) / "examples" / "faults"))
        show("examples/faults without a fault (simulated), in %", scores.to_dict("records"))
    scores = pd.concat(tuned_and_not(generated(seed)) for seed in SEEDS)
    groups = scores.groupby(["model", "situation"], sort=False)
    means = groups.mean().assign(least=groups["coverage"].min()).reset_index()
    show(f"Means over {len(SEEDS)} generated networks, in %", means.to_dict("records"))

"""The surrogate on unseen random networks, with and without each feature; and what each costs.

python benchmarks/physics.py [--networks 20] [--no-timing]
"""

import argparse
import copy
import time
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

import gaszoo
from gaszoo.scenarios.physics import FEATURES, with_features, with_sent_gas

FIRST_SEED = 70_000_000  # no recipe's networks come near it
ORIGINS = (14, 25, 36)
SETS = {"none": (), **{name: (name,) for name in FEATURES}, "all four": FEATURES}


def day(seed, features):
    """None if it cannot be solved or curtails a user, as training drops such days."""
    network, typical = with_features(gaszoo.random_case(seed), features, seed)
    (schedule,) = gaszoo.random_schedules(network, typical, seed=seed)
    schedule = with_sent_gas(network, schedule, features, seed)
    with suppress(gaszoo.InputError, gaszoo.CurtailmentWarning), warnings.catch_warnings():
        warnings.simplefilter("error", gaszoo.CurtailmentWarning)
        return network, schedule, gaszoo.simulate(network, schedule, cell_km=1, step_s=10)
    return None


def errors_of(point, truth):
    miss = (point - truth[point.columns]).abs()
    share = 100 * miss / truth[point.columns].abs().clip(lower=1)
    held = [table.filter(like=".linepack").sum(axis=1) for table in (point, truth)]
    found = {
        "pressure %": share.filter(like=".pressure_"),
        "flow %": share.filter(regex=r"\.(?:in|out)flow_"),
        "line pack %": 100 * (held[0] / held[1] - 1).abs(),
        "temperature K": miss.filter(like=".gas_temperature_"),
        "hydrogen, points": 100 * miss.filter(like=".hydrogen_"),
    }
    return {name: np.ravel(values) for name, values in found.items()}


def accuracy(model, networks):
    physics = copy.deepcopy(model)
    physics.net.learned = False
    rows = {}
    for name, features in SETS.items():
        days = list(filter(None, (day(FIRST_SEED + at, features) for at in range(networks))))
        found = {"surrogate-6h": [], "nothing learned": [], "last value held": []}
        findings = 0
        for network, schedule, states in days:
            for row in ORIGINS:
                given = states[:row], schedule[row : row + 12]
                forecast = model.forecast(*given, network=network)
                findings += len(forecast.findings)
                points = (
                    forecast.point,
                    physics.forecast(*given, network=network).point,
                    states[:row].reindex(given[1].index, method="ffill")[forecast.point.columns],
                )
                for errors, point in zip(found.values(), points, strict=True):
                    errors.append(errors_of(point, states[row : row + 12]))
        for label, errors in found.items():
            rows[f"{name}: {len(days)} days, {findings} findings", label] = {
                quantity: percentiles(np.concatenate([one[quantity] for one in errors]))
                for quantity in errors[0]
            }
    print("Median / 95th percentile\n", pd.DataFrame(rows).T.to_string(), flush=True)


def percentiles(values):
    return "{:.2g} / {:.2g}".format(*np.percentile(values, [50, 95])) if len(values) else ""


def cpu_milliseconds(job):
    spent = []
    for _ in range(4):
        start = time.process_time()
        job()
        spent.append(time.process_time() - start)
    return round(1e3 * min(spent), 1)


def timing(model):
    rows = {}
    for label, case in (("demo_case", gaszoo.demo_case()), ("paper_case", gaszoo.paper_case())):
        (plain,) = gaszoo.random_schedules(*case, seed=1)
        for features in ((), ("temperature",), ("blend",)):
            network = with_features(case, features, 1).network
            schedule = with_sent_gas(network, plain, features, 1)
            history = gaszoo.simulate(network, schedule)[:8]
            forecast = partial(model.forecast, history, schedule[8:20], network=network)
            rows[label, "".join(features) or "plain"] = {
                "a day simulated": cpu_milliseconds(partial(gaszoo.simulate, network, schedule)),
                "a forecast": cpu_milliseconds(lambda forecast=forecast: forecast().point),
            }
    print("CPU milliseconds\n", pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=20)
    parser.add_argument("--no-timing", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    surrogate = gaszoo.load("surrogate-6h")
    accuracy(surrogate, arguments.networks)
    if not arguments.no_timing:
        timing(surrogate)

"""How many hard days fail to solve or break a physical law, and street grids by size.

python benchmarks/hard_networks.py [--days 1000] [--each 200] [--sides 80 100 200]
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

from timing import show

import gaszoo

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import families


def failures(make, seeds, model):
    def forecast(network, table):
        return model.forecast(gaszoo.simulate(network, table[:4]), table[4:], network=network).point

    solvers = {f"at {s} s": partial(gaszoo.simulate, step_s=s) for s in (60, 10)}
    solvers["surrogate"] = forecast
    counts = dict.fromkeys(solvers, 0)
    for seed in seeds:
        network, table = make(seed)
        for name, solve in solvers.items():
            try:
                faults = families.broken_laws(network, table, solve(network, table))
            except gaszoo.InputError as error:
                faults = [str(error)]
            if faults:
                counts[name] += 1
                print(seed, name, *faults, file=sys.stderr)
    return counts


def street_grid(side):
    network, table = families.street_grid(side, seed=side)
    began = time.perf_counter()
    states = gaszoo.simulate(network, table)
    seconds = time.perf_counter() - began
    return {
        "nodes": side * side,
        "s": seconds,
        "lowest bar": states.filter(like=".pressure_").min(axis=None),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=1000)
    parser.add_argument("--each", type=int, default=200)
    parser.add_argument("--sides", type=int, nargs="*", default=[80, 100, 200])
    options = parser.parse_args()
    warnings.simplefilter("ignore", gaszoo.CurtailmentWarning)
    model = gaszoo.load("surrogate-6h")
    cases = {
        family.__name__: (partial(families.hard_case, family), range(1000, 1000 + options.each))
        for family in families.FAMILIES
    }
    cases["random days"] = families.random_day, range(50_000_000, 50_000_000 + options.days)
    rows = [
        {"": name, "days": len(seeds)} | failures(make, seeds, model)
        for name, (make, seeds) in cases.items()
    ]
    show("Days that fail or break a law", rows)
    show(
        "The steady state of street grids, from cold", [street_grid(side) for side in options.sides]
    )


if __name__ == "__main__":
    main()

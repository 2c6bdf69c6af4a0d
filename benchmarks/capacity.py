"""Plans for GasLib's nominations, and headroom held against the simulator. Times are of one core.

python benchmarks/capacity.py [--gaslib FOLDER] [--replays 12]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import gaszoo

PAST = 8
AHEAD = 12


def plans(folder):
    for size in (39, 134, 582, 2607, 4197):
        network = gaszoo.read_network(folder / f"gaslib-{size}")
        rows = []
        for file in sorted((folder / f"gaslib-{size}").glob("**/*.scn")):
            began = time.process_time()
            plan = gaszoo.plan_nomination(network, file, flow_unit="1000m_cube_per_hour")
            took_s = time.process_time() - began
            states = gaszoo.simulate(network, plan.schedule[:3])
            sources = plan.changes[plan.changes["kind"] == "source"]
            shifted = -sources["change_kg_s"].clip(upper=0).sum() / sources["nominated_kg_s"].sum()
            rows.append((plan.scale, shifted, len(gaszoo.find_violations(network, states)), took_s))
        scale, shifted, violations, took_s = np.transpose(rows)
        print(
            f"GasLib-{size}: {len(rows)} nominations, users get {scale.min():.2%} or more, at most "
            f"{shifted.max():.1%} of supply is held back, {violations.sum():.0f} violations, "
            f"{np.median(took_s):.2f} s each. {plan.binding['element'][:3].tolist()}"
        )


def with_limits(network, states):
    """A minimum 10% below each node's lowest pressure, and a maximum 5% above its highest."""
    bar = states[[f"{node}.pressure_bar" for node in network.node["id"]]].to_numpy()
    limits = {"min_pressure_bar": 0.9 * bar.min(axis=0), "max_pressure_bar": 1.05 * bar.max(axis=0)}
    return network.replace(network.nodes.assign(**limits))


def true_headroom_kg_s(network, schedule, user, stated_kg_s):
    """By bisection, with nothing but `simulate` and `find_violations`."""

    def is_crossed(extra_kg_s):
        more = schedule.copy()
        more.loc[more.index[PAST:], f"{user}.demand_kg_s"] += extra_kg_s
        return 1.0 if len(gaszoo.find_violations(network, gaszoo.simulate(network, more))) else -1.0

    if is_crossed(stated_kg_s) > 0:
        return 0.0
    if is_crossed(1.2 * stated_kg_s) < 0:
        return np.inf
    return brentq(is_crossed, stated_kg_s, 1.2 * stated_kg_s, rtol=4e-3)


def headrooms(name, cases, replays):
    model = gaszoo.load("surrogate-6h")
    shares = []
    took_s = []
    for seed, (network, typical) in enumerate(cases):
        schedule = gaszoo.random_schedules(network, typical, seed=seed)[0][: PAST + AHEAD]
        states = gaszoo.simulate(network, schedule)
        network = with_limits(network, states)
        model.forecast(states[:PAST], schedule[PAST:], network=network)
        began = time.process_time()
        room = gaszoo.headroom(model, states[:PAST], schedule[PAST:], network=network)
        took_s.append(time.process_time() - began)
        users = room.query("kind == 'user' and headroom_kg_s > 0")["headroom_kg_s"]
        for user, kg_s in users.sample(min(replays, len(users)), random_state=seed).items():
            shares.append(np.divide(kg_s, true_headroom_kg_s(network, schedule, user, kg_s)))
    shares = pd.Series(shares)
    print(
        f"{name}: {np.median(took_s):.2f} s; {(shares <= 1).sum()} of {len(shares)} hold, at a "
        f"median {shares.median():.1%} of the true limit, and {shares.min():.1%} at least"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaslib", type=Path, help="holds a folder gaslib-N for each network")
    parser.add_argument("--replays", type=int, default=12, help="users to check on each network")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.gaslib:
        plans(options.gaslib)
    if options.replays:
        random_cases = map(gaszoo.random_case, range(20))
        headrooms("20 random networks", random_cases, options.replays // 3)
        headrooms("4,171 elements", [gaszoo.paper_case()], options.replays)


if __name__ == "__main__":
    main()

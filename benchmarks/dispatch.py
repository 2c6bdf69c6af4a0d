"""`optimize` beside IPOPT, in cost and CPU time, and on GasLib-40's published periodic day.

python benchmarks/dispatch.py [DATA] [--elements 100 500 ...] [--days N] [--most-s S]

DATA is the folder of public test data. It needs the `benchmarks` extra, for CasADi.
"""

import argparse
import time
import warnings
from pathlib import Path

import ipopt_dispatch
import numpy as np
import pandas as pd
from periodic_day import periodic_days
from timing import show

import gaszoo

HISTORY_ROWS = 24
# Generated networks state no limits, so their users get this share of the plan's lowest pressure.
LEAST_SHARE = 0.975


def plain(network):
    """As IPOPT's model has it: fixed friction factors, no loss in stations, no limit on supply."""
    links = network.links
    rough = (1.14 - 2 * np.log10(links["roughness_mm"].fillna(0.02) / links["diameter_mm"])) ** -2
    links["friction_factor"] = rough.where(links["kind"] == "pipe")
    links[links.filter(regex="^roughness|^(in|out)let_(pressure_loss|drag)").columns] = np.nan
    return network.replace(network.nodes.assign(max_supply_kg_s=np.nan), links)


def day(network, typical, seed=1):
    """12 h of history and 24 h of plan, with demand and sources moving, and no switching."""
    variation = gaszoo.Variation(hours=36, stop_chance=0)
    (schedule,) = gaszoo.random_schedules(network, typical, seed=seed, variation=variation)
    for name in schedule.filter(regex=r"\.(open|running)$"):
        schedule[name] = schedule[name].iloc[0]
    states = gaszoo.simulate(network, schedule)
    nodes = network.nodes
    lowest_bar = LEAST_SHARE * states[nodes["id"] + ".pressure_bar"].min().to_numpy()
    nodes["min_pressure_bar"] = np.where(nodes["kind"] == "user", lowest_bar, np.nan)
    return network.replace(nodes), states[:HISTORY_ROWS], schedule[HISTORY_ROWS:][:48]


def real_day(network, before, after):
    """From the steady state of one nomination to the next day's, which is reached in 3 h."""
    first, second = (gaszoo.plan_nomination(network, file).schedule[:1] for file in (before, after))
    times = pd.date_range(first.index[0], periods=52, freq="30min")
    schedule = first.reindex(times).ffill()
    flows = first.filter(regex=r"\.(demand|supply)_").columns.intersection(second.columns)
    share = np.clip((np.arange(52) - 3) / 6, 0, 1)[:, None]
    schedule[flows] += share * (second[flows].to_numpy() - first[flows].to_numpy())
    return network, gaszoo.simulate(network, schedule[:4]), schedule[4:]


def compare(name, model, case, most_s):
    """Both costs are the coarse model's, since that is the problem which both solve."""
    network, history, plan = case
    began = time.process_time()
    best = gaszoo.optimize(model, history, plan, network=network)
    ours_s = time.process_time() - began
    planned_mwh, checked_mwh = best.summary.loc["energy_mwh"]
    row = {
        "Network": name,
        "Compressors": len(network.link.of_kind("compressor")),
        "Status": best.status,
        "Plan, MWh": f"{planned_mwh:.2f}",
        "Checked, MWh": f"{checked_mwh:.2f}",
        "s": ours_s,
    }
    if best.feasible and most_s:
        search = best._found.search
        ratios, build_s, solve_s, status = ipopt_dispatch.solve(search, most_s)
        costs = search.problem.costs
        ours, theirs = (costs.unit * costs.by_step(search.point(x)).sum() for x in (None, ratios))
        gap = max(penalty.gap(search.point(ratios)).max() for penalty in search.penalties)
        row |= {
            "Ours, MWh": f"{ours:.2f}",
            "IPOPT, MWh": f"{theirs:.2f}",
            "IPOPT, s": solve_s,
            "To build, s": build_s,
            "IPOPT's status": status,
            "Its worst excess in our model": f"{gap:.0e}",
        }
    print(row, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--elements", nargs="*", type=int, default=[100, 400, 1000, 4171])
    parser.add_argument("--days", type=int, default=4, help="of GasLib-134")
    parser.add_argument("--most-s", type=float, default=600, help="for IPOPT; 0 leaves it out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gaszoo.CurtailmentWarning)
    model = gaszoo.load("surrogate-6h")
    network, history, plan = day(*gaszoo.demo_case())
    gaszoo.optimize(model, history, plan, network=network)

    cases = {}
    if options.data:
        folder = options.data / "references" / "gaslib-40-periodic"
        show("GasLib-40's periodic day", periodic_days(model, folder))
        folder = options.data / "examples" / "dispatch"
        tables = [gaszoo.read_table(folder / name) for name in ("history.csv", "plan.csv")]
        cases["The example"] = gaszoo.read_network(folder / "network"), *tables
        folder = options.data / "networks" / "gaslib-134"
        network = plain(gaszoo.read_network(folder))
        files = sorted(folder.glob("**/*.scn"))
        for at in np.linspace(1, len(files) - 1, options.days).astype(int):
            cases[f"GasLib-134, {files[at].stem}"] = real_day(network, files[at - 1], files[at])
    for elements in options.elements:
        network, typical = gaszoo.paper_case(elements / 4171)
        cases[f"{elements:,} elements"] = day(plain(network), typical)
    show("A day", [compare(name, model, case, options.most_s) for name, case in cases.items()])


if __name__ == "__main__":
    main()

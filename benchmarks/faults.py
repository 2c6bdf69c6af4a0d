"""Findings and forecasts under faults, beside a balance corrected for line pack.

python benchmarks/faults.py --examples FOLDER    a folder laid out like examples/faults
python benchmarks/faults.py --seeds 0 1 2        generated networks; 0 to 99 are for development
python benchmarks/faults.py --final              six generated networks that were kept aside

Simulated cases and tuned models are kept in --cache. Pass --retune after a change to fine-tuning.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from balance import Balance
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from timing import show

import gaszoo
from gaszoo.files import cache_folder, replacing
from gaszoo.scenarios.faults import CASES, Answer, FaultCase, WornNetwork

KEPT_ASIDE = range(2000, 2006)
SMALL_LEAK_SHARE = 0.005
HOUR = pd.Timedelta(hours=1)
STEPS = 12
# Examples' folders, as our cases and as kinds of finding.
EXAMPLES = {
    "leak": ("leak", "leak"),
    "meter": ("drift", "meter"),
    "valve": ("valve", "valve"),
    "set_point": ("set_point", "compressor"),
}


def example_cases(folder):
    """The network, its clean weeks and its cases by name."""
    plan = gaszoo.read_table(folder / "plan.csv")

    def case(name, answer):
        truth = pd.read_parquet(folder / name / "true-states.parquet")
        return FaultCase(gaszoo.read_table(folder / name / "record.csv"), plan, truth, answer)

    cases = {"none": case("none", None)}
    for row in pd.read_csv(folder / "answers.csv", parse_dates=["since"]).itertuples():
        name, kind = EXAMPLES[row.fault]
        size = float(row.what.split()[0]) if kind == "leak" else np.nan
        cases[name] = case(row.fault, Answer(kind, row.element, row.since, size))
    return gaszoo.read_network(folder / "network"), gaszoo.read_table(folder / "clean.csv"), cases


def generated_cases(seed, cache):
    path = cache / f"seed-{seed}.pickle"
    if not path.exists():
        worn = WornNetwork(seed)
        cases = {name: worn.case(name) for name in CASES}
        cases["small_leak"] = worn.case("leak", SMALL_LEAK_SHARE)
        cases = {name: case for name, case in cases.items() if case is not None}
        with replacing(path) as scratch:
            scratch.write_bytes(pickle.dumps((worn.network, worn.clean, cases)))
    return pickle.loads(path.read_bytes())


def tuned_model(network, clean, folder, retune):
    if retune or not folder.exists():
        began = time.process_time()
        model = gaszoo.load("surrogate-6h")
        gaszoo.finetune(model, clean, network=network, progress=False).save(folder)
        print(f"Tuned {folder.name} in {time.process_time() - began:.0f} s of CPU", flush=True)
    return gaszoo.load(folder)


def km_between(network, node, other):
    """Along the pipes. A link stands for its `from` node."""
    numbers = dict(zip(network.link["id"], network.link_from, strict=True))
    numbers |= {name: number for number, name in enumerate(network.node["id"])}
    if other not in numbers:
        return np.nan
    ends = np.sort([network.link_from, network.link_to], axis=0)
    lengths = pd.Series(np.fmax(network.link["length_km"], 1e-9)).groupby(list(ends)).min()
    pairs = tuple(lengths.index.to_frame().to_numpy().T)
    graph = coo_array((lengths.to_numpy(), pairs), shape=(len(network.node),) * 2).tocsr()
    return dijkstra(graph, directed=False, indices=numbers[node])[numbers[other]]


def is_right(findings, answer):
    """Per finding. A leak counts wherever it is placed, since its place is scored apart."""
    if answer is None:
        return np.zeros(len(findings), bool)
    right = (findings["kind"] == answer.kind) & (findings["noticed"] >= answer.since - HOUR / 2)
    if answer.kind not in ("leak", "stale"):
        right &= findings["element"] == answer.element
    return right.to_numpy(bool)


def finding_scores(diagnose, network, case):
    """`by 4 h` is checked on a record that ends then, whatever `noticed` claims afterwards."""
    began = time.process_time()
    findings = diagnose(case.record)
    answer = case.answer
    right = is_right(findings, answer)
    others = findings[~right]
    row = {
        "CPU s": time.process_time() - began,
        "false": len(others),
        "wrongly": " ".join(f"{f.kind}:{f.element}" for f in others[:3].itertuples()),
    }
    if answer is None:
        return row
    row["named"] = float(right.any())
    row["noticed h"] = np.inf
    if right.any():
        found = findings[right].sort_values("noticed").iloc[0]
        row["noticed h"] = (found["noticed"] - answer.since) / HOUR
        row["start off h"] = abs(found["since"] - answer.since) / HOUR
    if answer.kind == "leak":
        early = diagnose(case.record[: answer.since + 4 * HOUR])
        row["by 4 h"] = float(is_right(early, answer).any())
        row["off km"] = row["size off %"] = np.inf
        if right.any():
            row["false"] += int(right.sum()) - 1
            row["off km"] = km_between(network, answer.element, found["element"])
            row["size off %"] = 100 * abs(found["size"] / answer.size - 1)
    return row


def forecast_scores(model, network, clean, case, every, with_demand=True):
    """Over the pressures of all nodes, 6 h ahead, from 12 h after any fault."""
    record = case.record
    first = record.index.searchsorted(case.answer.since + 12 * HOUR) if case.answer else STEPS
    columns = list(network.nodes["id"] + ".pressure_bar")
    plan = case.plan if with_demand else case.plan.filter(regex=r"^(?!.*\.demand_)")
    errors, inside, widths = [], [], []
    for row in range(first + 1, len(record) - STEPS, every):
        history = pd.concat([clean, record[:row]])
        forecast = model.forecast(history, plan[row : row + STEPS], network=network)
        truth = case.truth[columns][row : row + STEPS].to_numpy()
        low, high = (end[columns].to_numpy() for end in forecast.interval(0.9))
        errors.append(np.abs(forecast.point[columns].to_numpy() / truth - 1))
        inside.append((low <= truth) & (truth <= high))
        widths.append((high - low) / truth)
    covered = 100 * np.mean(inside, axis=(0, 1))
    is_metered = np.isin(columns, record.columns)
    return {
        "error %": 100 * np.mean(errors),
        "covered %": covered.mean(),
        "metered %": covered[is_metered].mean(),
        "unmetered %": covered[~is_metered].mean(),
        "width %": 100 * np.median(widths),
    }


def score_network(label, network, clean, cases, options):
    """Rows of finding scores, and rows of forecast scores."""
    cases = {name: case for name, case in cases.items() if name in (options.cases or cases)}
    methods = {"balance": Balance(clean).findings}
    if options.only != "balance":
        model = tuned_model(network, clean, options.cache / f"tuned-{label}", options.retune)
        methods["diagnose"] = lambda record: gaszoo.diagnose(model, record, network=network)
    found, forecasts = [], []
    if options.only != "forecasts":
        for method, diagnose in methods.items():
            found += [
                {"network": label, "case": name, "method": method}
                | finding_scores(diagnose, network, case)
                for name, case in cases.items()
            ]
    if options.only in (None, "forecasts"):
        runs = [(name, case, True) for name, case in cases.items()]
        runs += [("none, no demand", cases["none"], False)] if "none" in cases else []
        scores = {
            name: forecast_scores(model, network, clean, case, options.every, with_demand)
            for name, case, with_demand in runs
        }
        sound = scores.get("none", {}).get("error %", np.nan)
        forecasts = [
            {"network": label, "case": name, "over sound": row["error %"] / sound} | row
            for name, row in scores.items()
        ]
    return found, forecasts


def summarise(found, forecasts):
    if found:
        groups = pd.DataFrame(found).groupby(["method", "case"], sort=False)
        summary = groups.median(numeric_only=True).drop(columns="network", errors="ignore")
        counts = summary.columns.intersection(["named", "by 4 h", "false"])
        summary[counts] = groups[counts].sum(min_count=1)
        summary.insert(0, "networks", groups.size())
        show("Findings: counts, and medians with a miss as infinite", summary.reset_index())
    if forecasts:
        groups = pd.DataFrame(forecasts).groupby("case", sort=False)
        summary = groups.mean(numeric_only=True).drop(columns="network", errors="ignore")
        summary["least covered %"] = groups["covered %"].min()
        show("Forecasts: means over the networks", summary.reset_index())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--examples", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[])
    parser.add_argument("--final", action="store_true")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "small_leak"])
    parser.add_argument("--only", choices=("findings", "forecasts", "balance"))
    parser.add_argument("--every", type=int, default=13, help="rows between forecasts")
    parser.add_argument("--cache", type=Path, default=cache_folder() / "fault-benchmark")
    parser.add_argument("--retune", action="store_true")
    options = parser.parse_args()

    found, forecasts = [], []
    labels = ["examples"] * bool(options.examples) + options.seeds + [*KEPT_ASIDE] * options.final
    for label in labels:
        if label == "examples":
            subject = example_cases(options.examples)
        else:
            subject = generated_cases(label, options.cache)
        own_found, own_forecasts = score_network(label, *subject, options)
        ours = [row for row in own_found if row["method"] == "diagnose"]
        for rows in filter(None, (ours, own_forecasts)):
            show(f"{label}: {subject[0]} (simulated)", rows)
        found += own_found
        forecasts += own_forecasts
    summarise(found, forecasts)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()

"""The surrogate's accuracy against time, beside its baselines, on 100 to 40,000 elements.

python benchmarks/surrogate.py [--gaslib FOLDER]    FOLDER holds gaslib-134/ and the like
"""

import argparse
import contextlib
import copy
import resource
import warnings
from functools import partial
from pathlib import Path

from timing import error_row, milliseconds, show, splu_milliseconds

import gaszoo

ORIGINS = (4, 9, 14, 19, 24, 29, 34)  # one at each phase of the 3 h cycle, and one more
RESOLUTIONS = ((30, 900), (30, 600), (30, 450), (30, 300), (15, 300), (10, 180), (2, 60))


def contenders(network, model):
    physics = copy.deepcopy(model)
    physics.net.learned = False

    def forecast(module, history, schedule):
        return module.forecast(history, schedule[1:], network=network).point

    def simulate(cell_km, step_s, history, schedule):
        return gaszoo.simulate(
            network, schedule, cell_km=cell_km, step_s=step_s, state=history[-1:]
        )

    return {
        "last value held": lambda history, schedule: history.reindex(
            schedule.index, method="ffill"
        ),
        "physics, nothing learned": partial(forecast, physics),
        "surrogate-6h": partial(forecast, model),
    } | {f"simulator {km} km, {s} s": partial(simulate, km, s) for km, s in RESOLUTIONS}


def days(network, typicals, **resolution):
    """One of the paper's scenarios per typical schedule, without those that cannot be solved."""
    for seed, typical in enumerate(typicals):
        (schedule,) = gaszoo.random_schedules(network, typical, seed=seed)
        with contextlib.suppress(gaszoo.InputError):
            yield schedule, gaszoo.simulate(network, schedule, **resolution)


def compare(name, network, typicals, model, origins=ORIGINS):
    simulated = list(days(network, typicals, cell_km=1, step_s=20))
    cases = [
        (states[row - 4 : row], schedule[row - 1 : row + 12], states[row : row + 12])
        for schedule, states in simulated
        for row in origins
    ]
    rows = [
        {"": label}
        | error_row(
            network, [(run(history, schedule), truth) for history, schedule, truth in cases]
        )
        | {"ms": milliseconds(partial(run, *cases[0][:2]))}
        for label, run in (contenders(network, model) if cases else {}).items()
    ]
    splu = splu_milliseconds(network.link_from, network.link_to, len(network.node))
    size = len(network.node) + len(network.link) - len(network.link.of_kind("short_pipe"))
    kept = f"{len(simulated)} of {len(typicals)} days kept"
    show(f"{name}: {size:,} elements, {kept}; 12 splu solves take {12 * splu:.1f} ms", rows)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaslib", type=Path)
    parser.add_argument("--model", default="surrogate-6h")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gaszoo.CurtailmentWarning)
    model = gaszoo.load(options.model)

    large, typical = gaszoo.paper_case(40_000 / 4171)
    model.forecast(gaszoo.simulate(large, typical[:4], cell_km=30, step_s=1800), network=large)
    print(f"Peak memory of a process that forecasts 40,000 elements: {peak_megabytes():.0f} MB")

    for number in (134, 40, 135, 582, 2607) if options.gaslib else ():
        folder = options.gaslib / f"gaslib-{number}"
        network, files = gaszoo.read_network(folder), sorted(folder.glob("**/*.scn"))
        typicals = [gaszoo.plan_nomination(network, file).schedule for file in files]
        compare(f"GasLib-{number}", network, typicals if len(files) > 1 else typicals * 6, model)
    for elements, count in ((100, 10), (4171, 3), (40_000, 2)):
        network, typical = gaszoo.paper_case(elements / 4171)
        compare("generated", network, [typical] * count, model, ORIGINS[: 3 if count < 3 else None])

    network, typical = gaszoo.demo_case()
    history = gaszoo.simulate(network, typical[:4])
    futures = [table[4:16] for table in gaszoo.random_schedules(network, typical, 500)]
    each = milliseconds(lambda: model.forecast_many(history, futures, network=network), 3) / 500
    print(f"\n500 schedules of the demo network in one call: {each:.2f} ms each")


if __name__ == "__main__":
    main()

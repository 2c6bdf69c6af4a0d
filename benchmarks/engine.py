"""The engine's speed on 4,171 elements, beside that of another installation of gaszoo.

python benchmarks/engine.py [--beside PYTHON] [--finetune]    PYTHON has the other gaszoo installed
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from timing import milliseconds, show

import gaszoo

SCHEDULES = 200
SCADA_ROWS = 150


def forecasts():
    network, typical = gaszoo.paper_case()
    schedules = gaszoo.random_schedules(network, typical, SCHEDULES)
    history = gaszoo.simulate(network, schedules[0][:9])[5:]
    futures = [schedule[9:21] for schedule in schedules]
    model = gaszoo.load("surrogate-6h")
    others = cycle(futures)

    def forecast(future):
        return model.forecast(history, future, network=network).point

    def rank():
        return gaszoo.what_if(model, history, futures, network=network)

    return {
        "One 6 h forecast, ms": milliseconds(lambda: forecast(futures[0]), 41),
        "The same with other valves shut each time, ms": milliseconds(
            lambda: forecast(next(others)), 41
        ),
        f"`what_if` of {SCHEDULES}, ms a schedule": milliseconds(rank, 3) / SCHEDULES,
        "Simulating a day at 2 km and 60 s, ms": milliseconds(
            lambda: gaszoo.simulate(network, schedules[0]), 5
        ),
    }


def from_scada():
    """Three days of half-hourly commands, and a noisy pressure meter at every fourth node."""
    network, typical = gaszoo.paper_case()
    (plan,) = gaszoo.random_schedules(network, typical, variation=gaszoo.Variation(hours=96))
    meters = gaszoo.simulate(network, plan, step_s=300).filter(like=".pressure_").iloc[:, ::4]
    scada = plan.join(meters * np.random.default_rng(0).normal(1, 5e-4, meters.shape))
    model = gaszoo.load("surrogate-6h")

    def stateless(stop):
        return model.forecast(scada[:stop], plan[stop : stop + 12], network=network).point

    def monitored(stop):
        monitor.update(scada[stop - 1 : stop])
        return monitor.forecast(plan[stop : stop + 12]).point

    def cpu_ms(call):
        stops = range(SCADA_ROWS + 1, SCADA_ROWS + 25)
        return [
            1e3 * timeit.timeit(partial(call, n), timer=time.process_time, number=1) for n in stops
        ]

    stateless(SCADA_ROWS // 2)  # compiles
    whole_ms = row_ms = cpu_ms(stateless)
    # The first release has no monitor, and replays the days for each row.
    if hasattr(gaszoo, "Monitor"):
        monitor = gaszoo.Monitor(model, network=network)
        monitor.update(scada[:SCADA_ROWS])
        row_ms = cpu_ms(monitored)
    return {
        "A forecast from 3 days of SCADA, median CPU ms": np.median(whole_ms),
        "Its mean over 24 rows": np.mean(whole_ms),
        "`Monitor`: a new row and a forecast, median CPU ms": np.median(row_ms),
        "Their mean over 24 rows": np.mean(row_ms),
    }


def finetuning():
    network, typical = gaszoo.paper_case()
    variation = gaszoo.Variation(hours=336, stop_chance=0.05)
    (schedule,) = gaszoo.random_schedules(network, typical, variation=variation)
    states = gaszoo.simulate(network, schedule, cell_km=10, step_s=300)
    meters = states.filter(like=".pressure_").iloc[:, ::4]
    scada = schedule.join(meters * np.random.default_rng(0).normal(1, 1e-3, meters.shape))
    model = gaszoo.load("surrogate-6h")
    gaszoo.finetune(model, scada[:48], network=network, steps=1, progress=False)  # compiles
    began = time.perf_counter()
    gaszoo.finetune(model, scada, network=network, progress=False)
    return {
        "Fine-tuning on 14 days, s": time.perf_counter() - began,
        "Its peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def measured_by(python, job):
    """In a process of its own, away from this folder, so that it imports its own gaszoo."""
    command = [python, Path(__file__).resolve(), "--job", job]
    done = subprocess.run(command, cwd=tempfile.gettempdir(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    jobs = {"forecasts": forecasts, "scada": from_scada, "finetuning": finetuning}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside")
    parser.add_argument("--finetune", action="store_true")
    parser.add_argument("--job", choices=jobs, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        warnings.simplefilter("ignore")
        print(json.dumps(jobs[options.job]()))
        return
    rows = []
    for job in jobs if options.finetune else ["forecasts", "scada"]:
        ours = measured_by(sys.executable, job)
        theirs = measured_by(options.beside, job) if options.beside else dict.fromkeys(ours, np.nan)
        rows += [
            {
                "": name,
                "this": ours[name],
                "other": theirs[name],
                "ratio": theirs[name] / ours[name],
            }
            for name in ours
        ]
    show("Warm, with tables in and out", rows)


if __name__ == "__main__":
    main()

"""What compressor maps and storage cost in time, and how well the surrogate follows them.

python benchmarks/stations.py [GASLIB]    GASLIB is the folder of a GasLib network with a .cs file
"""

import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from timing import error_row, milliseconds, show

import gaszoo
from gaszoo.scenarios.equipment import with_stations, with_storage

RANDOM_NETWORKS = 60


def variants(case, seed=0):
    rng = np.random.default_rng(seed)
    return {"neither": case, "maps": with_stations(case, rng), "storage": with_storage(case, rng)}


def speed_rows(name, case, model):
    plan = gaszoo.random_schedules(*case)[0]
    for variant, (network, _) in variants(case).items():
        yield {"Network": name, "With": variant} | times_ms(network, plan, model)


def times_ms(network, plan, model):
    states = gaszoo.simulate(network, plan)
    return {
        "Simulating a day, ms": milliseconds(lambda: gaszoo.simulate(network, plan), 5),
        "Forecast, ms": milliseconds(
            lambda: model.forecast(states[5:9], plan[9:21], network=network).point, 21
        ),
        "Report, ms": milliseconds(lambda: gaszoo.compressors(network, states).table),
    }


def error_rows(model):
    """The median over random networks that have a compressor, on the same schedules."""
    rows = {}
    for seed in range(RANDOM_NETWORKS):
        case = gaszoo.random_case(seed)
        if not len(case.network.link.of_kind("compressor")):
            continue
        plan = gaszoo.random_schedules(*case, seed=seed)[0]
        for variant, (network, _) in variants(case, seed).items():
            states = gaszoo.simulate(network, plan)
            point = model.forecast(states[:20], plan[20:32], network=network).point
            rows.setdefault(variant, []).append(error_row(network, [(point, states[20:32])]))
    for variant, found in rows.items():
        medians = {name: float(np.median([row[name] for row in found])) for name in found[0]}
        yield {"With": variant, "Networks": len(found)} | medians


def command_seconds(case):
    network = variants(case)["maps"].network
    with tempfile.TemporaryDirectory() as folder:
        gaszoo.write_network(network, f"{folder}/net")
        gaszoo.write_table(gaszoo.simulate(network, case.schedule), f"{folder}/states.csv")
        words = f"compressors {folder}/net {folder}/states.csv --output {folder}/duty.csv"
        words += f" --plot {folder}/map.png"
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "gaszoo", *words.split()], check=True, capture_output=True
        )
        return time.perf_counter() - began


def main():
    warnings.simplefilter("ignore")
    model = gaszoo.load("surrogate-6h")
    cases = {"demo": gaszoo.demo_case(), "paper": gaszoo.paper_case()}
    show("Warm", [row for name, case in cases.items() for row in speed_rows(name, case, model)])
    show("The surrogate against the simulator, %", list(error_rows(model)))
    commands = [{"Network": name, "s": command_seconds(case)} for name, case in cases.items()]
    show("`gaszoo compressors` with a picture", commands)
    for folder in sys.argv[1:]:
        print(
            f"\nReading {folder}: {milliseconds(lambda f=folder: gaszoo.read_network(f), 3):.0f} ms"
        )


if __name__ == "__main__":
    main()

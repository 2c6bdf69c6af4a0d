"""The surrogate's solve on a CUDA GPU beside the CPU's cores, by the size of the batch.

python benchmarks/gpu.py [--scale 1] [--cases 256 2048 10000]    needs the `gpu` extra
"""

import argparse
import sys
import time
from dataclasses import replace

import numpy as np
import torch
from timing import show

import gaszoo
from gaszoo.engine.gpu import is_available
from gaszoo.engine.threads import cores
from gaszoo.jit import pick
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.rolling import roll_on_cores, roll_on_gpu

SCHEDULES = 250


def distinct_cases(model, scale, is_exact):
    network, typical = gaszoo.paper_case(scale)
    schedules = gaszoo.random_schedules(network, typical, SCHEDULES)
    history = gaszoo.simulate(network, schedules[0][:4])
    request = Request(network, history, schedules[0][4:16], model.net, model.calibration)
    plans = request.plans([schedule[4:16] for schedule in schedules], even_steps=False)
    _, window = next(request.batches(plans))
    with torch.no_grad():
        return model.net.prepare(replace(window, is_exact=is_exact))[0]


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def compare(distinct, cases):
    batch = distinct._replace(cases=pick(distinct.cases, np.arange(cases) % distinct.size))
    expected, cpu_s = timed(roll_on_cores, batch)
    found, gpu_s = timed(roll_on_gpu, batch, 0)
    expected = torch.from_numpy(expected)
    differences = torch.from_numpy(found).sub_(expected).div_(expected.abs_().clamp_(min=1)).abs_()
    by_case = differences.flatten(1).amax(dim=1)
    return {
        "cases": cases,
        f"{cores()} cores, ms each": 1e3 * cpu_s / cases,
        "GPU, ms each": 1e3 * gpu_s / cases,
        "a case's largest relative difference: median": by_case.median().item(),
        "worst": by_case.max().item(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="1 is 4,171 elements")
    parser.add_argument("--cases", type=int, nargs="+", default=[256, 2048, 10_000])
    parser.add_argument("--exact", action="store_true", help="all in double, and fully converged")
    options = parser.parse_args()
    if not is_available():
        sys.exit("This needs a CUDA GPU, and pip install '.[gpu]'")
    distinct = distinct_cases(gaszoo.load("surrogate-6h"), options.scale, options.exact)
    _, first_s = timed(compare, distinct, 32)
    print(f"{torch.cuda.get_device_name()}: the first call took {first_s:.0f} s")
    rows = [compare(distinct, cases) for cases in options.cases]
    show("6 h, with transfers and without tables", rows)


if __name__ == "__main__":
    main()

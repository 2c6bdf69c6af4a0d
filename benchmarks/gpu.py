"""The surrogate's solve on a CUDA GPU beside the CPU's cores, by the size of the batch.

python benchmarks/gpu.py [--scale 1] [--cases 256 2048 10000]    needs the `gpu` extra
"""

import argparse
import sys
from itertools import cycle, islice

import numpy as np
import torch
from timing import milliseconds, show

import gaszoo
from gaszoo.engine.gpu import is_available
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.rolling import roll_on_cores, roll_on_gpu
from gaszoo.models.surrogate.window import Window


def compare(model, window, cases):
    chosen = list(islice(cycle(range(len(window.on))), cases))
    parts = window.setpoints[chosen], window.on[chosen], window.history[chosen]
    with torch.no_grad():
        batch, _ = model.net.prepare(Window(window.network, window.seconds, *parts))
    expected = roll_on_cores(batch)
    difference = np.abs(roll_on_gpu(batch, 0) - expected) / np.maximum(np.abs(expected), 1)
    return {
        "cases": cases,
        "CPU, ms each": milliseconds(lambda: roll_on_cores(batch), 1) / cases,
        "GPU, ms each": milliseconds(lambda: roll_on_gpu(batch, 0), 1) / cases,
        "largest relative difference": float(difference.max()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="1 is 4,171 elements")
    parser.add_argument("--cases", type=int, nargs="+", default=[256, 2048, 10_000])
    options = parser.parse_args()
    if not is_available():
        sys.exit("This needs a CUDA GPU, and pip install '.[gpu]'")
    network, typical = gaszoo.paper_case(options.scale)
    schedules = gaszoo.random_schedules(network, typical, 12)
    model = gaszoo.load("surrogate-6h")
    history = gaszoo.simulate(network, schedules[0][:4])
    request = Request(network, history, schedules[0][4:16], model.net, model.calibration)
    plans = request.plans([schedule[4:16] for schedule in schedules], even_steps=False)
    _, window = next(request.batches(plans))
    show(
        "6 h, with transfers and without tables", [compare(model, window, n) for n in options.cases]
    )


if __name__ == "__main__":
    main()

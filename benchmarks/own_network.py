"""Fine-tuning on a worn network and on a measured line, and calorific value on that line.

python benchmarks/own_network.py FOLDER    FOLDER holds examples/worn and measured
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from timing import error_row, show

import gaszoo

COMMANDS = r"\.(?:set_pressure|set_outlet|demand|open|running)"


def before_and_after(name, table, network):
    model, began = gaszoo.load(name), time.perf_counter()
    tuned = gaszoo.finetune(model, table, network=network, progress=False)
    return {"as loaded": model, f"fine-tuned in {time.perf_counter() - began:.0f} s": tuned}


def forecasts(models, network, scada, origins, steps, known=COMMANDS):
    futures = [scada[row : row + steps].filter(regex=known) for row in origins]
    pairs = list(zip(origins, futures, strict=True))
    return {
        name: [model.forecast(scada[:row], future, network=network).point for row, future in pairs]
        for name, model in models.items()
    }


def worn(folder):
    network = gaszoo.read_network(folder / "network")
    scada, true = (gaszoo.read_table(folder / name) for name in ("scada.csv", "true-states.csv"))
    origins = range(14 * 48 + 1, len(scada) - 12, 7)
    found = forecasts(
        before_and_after("surrogate-6h", scada[: 14 * 48], network), network, scada, origins, 12
    )
    times = [point.index for point in found["as loaded"]]
    found["the simulator, on the file"] = [
        gaszoo.simulate(network, scada.filter(regex=COMMANDS))
    ] * len(times)
    found["last true value held"] = [
        true[true.index < index[0]].reindex(index, method="ffill") for index in times
    ]
    rows = [
        {"": name} | error_row(network, zip_truth(points, times, true))
        for name, points in found.items()
    ]
    show(f"A worn network (simulated): all nodes and pipes, {len(times)} times 6 h, in %", rows)


def zip_truth(points, times, true):
    return [(point, true.loc[index]) for point, index in zip(points, times, strict=True)]


def measured(folder):
    network, scada = (
        gaszoo.read_network(folder / "network"),
        gaszoo.read_table(folder / "scada.csv"),
    )
    for name, column, steps, known, score in (
        ("surrogate-6h", "outlet.pressure_bar", 72, COMMANDS, np.median),
        (
            "calorific-15h",
            "outlet.calorific_value_mj_m3",
            180,
            "^$",
            lambda errors: errors[:, -1].mean(),
        ),
    ):
        origins = range(4 * 288, len(scada) - steps, 12)
        models = before_and_after(name, scada[: 4 * 288], network)
        # Untrained, each corrects nothing, and is its physics with the latest readings.
        models["its physics, with nothing learned"] = gaszoo.load(name, pretrained=False)
        found = forecasts(models, network, scada, origins, steps, known)
        points = {
            label: np.array([point[column] for point in some]) for label, some in found.items()
        }
        points["last value held"] = scada[column].to_numpy()[np.array(origins)[:, None] - 1]
        truth = np.array([scada[column][row : row + steps] for row in origins])
        rows = [
            {"": label, "error": 100 * float(score(np.abs(values / truth - 1)))}
            for label, values in points.items()
        ]
        show(f"The measured line: {column}, {len(origins)} forecasts, in %", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    worn(Path(sys.argv[1]) / "examples" / "worn")
    measured(Path(sys.argv[1]) / "measured")

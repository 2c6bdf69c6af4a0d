"""`gaszoo demo`: a compressor trips, and the surrogate is compared with the simulator."""

import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import gaszoo
from gaszoo.results.network_map import draw_network
from gaszoo.results.plots import draw_curve, save_figure

_LAST_SEEN, _TRIP, _END = 12, 14, 24  # rows of 30 min from midnight
_CURVES = (
    "highlands.pressure_bar",
    "suction.pressure_bar",
    "station.flow_kg_s",
    "east.outflow_kg_s",
)
_SCORED = {"pressure": r"\.pressure_", "flow": r"\.(?:in|out)flow_|^station\.flow"}


def trip_schedule(typical: pd.DataFrame) -> pd.DataFrame:
    """Demand climbs through the morning, and the station stops at 07:00."""
    schedule = typical.iloc[: _END + 1].copy()
    climb = 0.9 + 0.2 * np.sin(np.pi * np.arange(len(schedule)) / 36) ** 2
    demands = schedule.filter(like=".demand_").columns
    schedule[demands] = schedule[demands].mul(climb, axis=0)
    schedule.loc[schedule.index[_TRIP] :, "station.running"] = 0
    return schedule


def run_demo(picture: str) -> None:
    print("The first run compiles the solver, which takes about half a minute.", flush=True)
    network, typical = gaszoo.demo_case()
    schedule = trip_schedule(typical)
    truth = gaszoo.simulate(network, schedule, cell_km=0.5, step_s=10)
    history, future = truth.iloc[: _LAST_SEEN + 1], schedule.iloc[_LAST_SEEN + 1 :]
    model = gaszoo.load("surrogate-6h")
    forecast = model.forecast(history, future, network=network)

    contenders: dict[str, Callable[[], pd.DataFrame]] = {
        "surrogate-6h": lambda: model.forecast(history, future, network=network).point,
        "simulator, 2 km and 60 s": lambda: gaszoo.simulate(
            network, schedule[_LAST_SEEN:], state=history
        ),
        "last value held": lambda: history.reindex(future.index, method="ffill"),
    }
    table = pd.DataFrame(
        {name: _score(run, truth.loc[future.index]) for name, run in contenders.items()}
    ).T
    print(f"\n{network}")
    print("The compressor station trips at 07:00. A 6 h forecast from 06:00, on a network that the")
    print(
        "model never saw. Errors in % against a simulation at 0.5 km and 10 s (simulated data):\n"
    )
    print(table.to_string(float_format="%.3g".__mod__), end="\n\n")
    for row in forecast.violations.to_dict("records"):
        print(
            f"Forecast: {row['element']} is {row['kind'].replace('_', ' ')} ({row['limit']:g} "
            f"{row['unit']}) from {row['start']:%H:%M}, and reaches {row['worst']:.1f}."
        )
    save_figure(_figure(network, forecast, truth), picture)
    print(f"Picture: {picture}")


def _score(run: Callable[[], pd.DataFrame], truth: pd.DataFrame) -> dict[str, float]:
    errors = (run().reindex_like(truth) - truth).abs() / truth.abs().clip(lower=1)
    scores = {
        f"{quantity} {name}": 100 * float(np.percentile(errors.filter(regex=pattern), percent))
        for quantity, pattern in _SCORED.items()
        for name, percent in (("median", 50), ("p95", 95))
    }
    return scores | {"time ms": 1e3 * min(timeit.repeat(run, number=1, repeat=5))}


def _figure(network: gaszoo.Network, forecast: gaszoo.Forecast, truth: pd.DataFrame) -> Figure:
    figure = pyplot.figure(figsize=(12, 7), layout="constrained")
    axes = figure.subplot_mosaic([["map"] * len(_CURVES), list(_CURVES)], height_ratios=[1.5, 1])
    pressures = network.node["id"] + ".pressure_bar"
    change = forecast.point[pressures].iloc[-1] - forecast.history[pressures].iloc[-1]
    draw_network(axes["map"], network, change.to_numpy(), "forecast change in 6 h, bar", "plasma")
    axes["map"].set_title(
        "The compressor station trips at 07:00: surrogate-6h against the simulator"
    )
    for name in _CURVES:
        draw_curve(axes[name], forecast.point[name], forecast.history, truth, "simulator")
    limit_bar = network.nodes.set_index("id")["min_pressure_bar"]["highlands"]
    axes[_CURVES[0]].axhline(limit_bar, color="tab:red", linestyle=":", label="minimum")
    axes[_CURVES[0]].legend(frameon=False, fontsize=9)
    return figure

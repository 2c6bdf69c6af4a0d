"""`gaszoo demo`: a compressor trips while its tag says that it runs, and the forecast finds out."""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure

import gaszoo
from gaszoo.models.surrogate.outcome import NetworkForecast
from gaszoo.results.finding_plots import draw_findings
from gaszoo.results.network_map import draw_network
from gaszoo.results.plots import draw_curve, save_figure

# Rows of 30 min, on the third day.
_TRIP = 2 * 48 + 10
_NOW = 2 * 48 + 14
_END = _NOW + 12
_METERED = ("suction", "discharge", "highlands", "steelworks", "city")
_NOISE = 5e-4
_CURVES = (
    "discharge.pressure_bar",
    "highlands.pressure_bar",
    "power_plant.pressure_bar",
    "station.flow_kg_s",
)
_SCORED = {"pressure": r"\.pressure_", "flow": r"\.(?:in|out)flow_|^station\.flow"}


def run_demo(picture: str) -> None:
    print("The first run compiles the solver, which takes about half a minute.", flush=True)
    network, typical = gaszoo.demo_case()
    logged = _daily_schedule(typical)
    really = logged.copy()
    really.loc[logged.index[_TRIP] :, "station.running"] = 0
    truth = gaszoo.simulate(network, really, cell_km=0.5, step_s=20)
    readings = truth[[f"{node}.pressure_bar" for node in _METERED]]
    readings = readings * np.random.default_rng(0).normal(1, _NOISE, readings.shape)
    history = logged.join(readings)[: _NOW + 1]
    future = logged[_NOW + 1 :]

    model = gaszoo.load("surrogate-6h")
    forecast = model.forecast(history, future, network=network)
    assert isinstance(forecast, NetworkForecast)
    believed = gaszoo.simulate(network, logged)
    contenders = {
        "surrogate-6h": forecast.point,
        "simulator, as logged": believed,
        "last value held": truth[: _NOW + 1].reindex(future.index, method="ffill"),
    }
    scores = {name: _score(table, truth.loc[future.index]) for name, table in contenders.items()}

    print(
        f"\n{network}\n"
        "The compressor station tripped at 05:00, but its tag still says that it runs. It is now\n"
        f"07:00. The model has never seen this network, and gets the logged commands and "
        f"{len(_METERED)} noisy\npressure meters (simulated data).\n"
    )
    _tell(forecast)
    print("\nErrors of the 6 h forecast in %, at every node and pipe:\n")
    print(pd.DataFrame(scores).T.to_string(float_format="%.3g".__mod__), end="\n\n")
    save_figure(_figure(forecast, truth, believed), picture)
    print(f"Picture: {picture}")


def _daily_schedule(typical: pd.DataFrame) -> pd.DataFrame:
    """Demand is lowest at midnight, and highest at noon."""
    times = pd.date_range(typical.index[0], periods=_END + 1, freq="30min", name="time")
    schedule = typical.reindex(times, method="ffill")
    swell = 0.85 + 0.2 * np.sin(np.pi * np.arange(len(times)) / 48) ** 2
    demands = schedule.filter(like=".demand_").columns
    schedule[demands] = schedule[demands].mul(swell, axis=0)
    return schedule


def _tell(forecast: NetworkForecast) -> None:
    for found in forecast.findings.itertuples():
        print(f"Found at {found.noticed:%H:%M}, since {found.since:%H:%M}: {found.detail}")
    for row in forecast.violations.to_dict("records"):
        print(
            f"Forecast: {row['element']} is {row['kind'].replace('_', ' ')} ({row['limit']:g} "
            f"{row['unit']}) from {row['start']:%H:%M}, and reaches {row['worst']:.1f}."
        )
    linepack = forecast.linepack
    print(f"Line pack now: {linepack.total:,.0f} t, of which {linepack.usable:,.0f} t is usable.")


def _score(table: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    errors = (table.reindex_like(truth) - truth).abs() / truth.abs().clip(lower=1)
    return {
        f"{quantity} {name}": 100 * float(np.percentile(errors.filter(regex=pattern), percent))
        for quantity, pattern in _SCORED.items()
        for name, percent in (("median", 50), ("p95", 95))
    }


def _figure(forecast: NetworkForecast, truth: pd.DataFrame, believed: pd.DataFrame) -> Figure:
    network = forecast.network
    figure = pyplot.figure(figsize=(12, 7), layout="constrained")
    axes = figure.subplot_mosaic([["map"] * len(_CURVES), list(_CURVES)], height_ratios=[1.5, 1])
    pressures = network.node["id"] + ".pressure_bar"
    gap_bar = forecast.point[pressures].iloc[-1] - believed[pressures].iloc[-1]
    label = "forecast in 6 h, less what the\nlogged commands would give, bar"
    draw_network(axes["map"], network, gap_bar.to_numpy(), label, "plasma")
    draw_findings(axes["map"], network, forecast.findings)
    axes["map"].set_title("The compressor tripped at 05:00, but its tag still says that it runs")

    low, high = forecast.interval(0.9)
    shown = believed.index[_NOW - 12 :]
    for name in _CURVES:
        panel = axes[name]
        panel.plot(believed.loc[shown, name], ":", color="tab:blue", label="as logged")
        panel.plot(truth.loc[shown, name], color="black", linewidth=1, label="truth")
        draw_curve(panel, forecast.point[name], forecast.history, None)
        panel.fill_between(low.index, low[name], high[name], color="tab:orange", alpha=0.25, lw=0)
        if name not in forecast.history:
            panel.set_title(f"{name}\n(no meter)", fontsize=10)
    limit_bar = network.nodes.set_index("id")["min_pressure_bar"]["highlands"]
    warned = axes["highlands.pressure_bar"]
    warned.axhline(limit_bar, color="tab:red", linewidth=1, label="minimum")
    handles, labels = warned.get_legend_handles_labels()
    figure.legend(handles, labels, frameon=False, ncols=5, loc="outside lower center")
    return figure

"""A picture of a station's maps, with the points that its units ran at."""

import math

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaszoo.elements import machine
from gaszoo.network.stations import Stations
from gaszoo.results.plots import plain

_SPEED_LINES = 6
_MESH = 40


def station_figure(stations: Stations, station: str, points: pd.DataFrame) -> Figure:
    """A panel per unit. `points` has the columns of `Compressors.units`."""
    own = stations.by_id[station]
    rows = stations.machines[own.first_machine : own.first_machine + own.machine_count]
    rows = rows[np.unique(rows[:, machine.UNIT], return_index=True)[1]]
    across = min(len(rows), 3)
    down = math.ceil(len(rows) / across)
    figure = pyplot.figure(figsize=(1 + 5 * across, 4.2 * down), layout="constrained")
    figure.suptitle(plain(station))
    for number, row in enumerate(rows, 1):
        unit = stations.unit_ids[int(row[machine.UNIT])]
        axes = figure.add_subplot(down, across, number)
        if row[machine.SWEPT_VOLUME] > 0:
            _draw_piston_range(axes, row)
        else:
            _draw_map(axes, row)
        _draw_points(axes, points[points["unit"] == unit])
        axes.set(title=plain(unit), xlabel="inlet flow, m³/s", ylabel="isentropic head, kJ/kg")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False, fontsize=8, loc="upper left")
    return figure


def _speed_lines(row: np.ndarray, speeds_rpm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flows and heads [speeds, points], from surge to choke."""
    flows = []
    for speed_rpm in speeds_rpm:
        line = row[machine.HEAD_FIT : machine.EFFICIENCY_FIT].reshape(
            3, 3
        ) @ speed_rpm ** np.arange(3)
        surge, choke = (
            machine.rising_root(*(row[fit : fit + 3] - line))
            for fit in (machine.SURGE_FIT, machine.CHOKE_FIT)
        )
        flows.append(np.linspace(max(surge, 0), choke, _MESH))
    flows_m3_s = np.array(flows)
    return flows_m3_s, machine.biquadratic(row, machine.HEAD_FIT, flows_m3_s, speeds_rpm[:, None])


def _draw_map(axes: Axes, row: np.ndarray) -> None:
    speeds_rpm = np.linspace(row[machine.MIN_RPM], row[machine.MAX_RPM], _MESH)
    flows, heads = _speed_lines(row, speeds_rpm)
    efficiency = machine.biquadratic(row, machine.EFFICIENCY_FIT, flows, speeds_rpm[:, None])
    if np.ptp(efficiency) > 0.005 and np.ptp(speeds_rpm) > 0:
        contours = axes.contour(flows, heads, efficiency, 5, colors="tab:green", linewidths=0.6)
        axes.clabel(contours, fmt="%.2f", fontsize=7)
    axes.plot(flows[:, 0], heads[:, 0], color="tab:red", label="surge")
    axes.plot(flows[:, -1], heads[:, -1], color="tab:purple", label="choke")
    speeds_rpm = np.unique(np.linspace(row[machine.MIN_RPM], row[machine.MAX_RPM], _SPEED_LINES))
    for speed_rpm, flow, head in zip(speeds_rpm, *_speed_lines(row, speeds_rpm), strict=True):
        axes.plot(flow, head, color="0.5", linewidth=0.8)
        axes.annotate(f" {speed_rpm:,.0f} rpm", (flow[-1], head[-1]), fontsize=7, va="top")
    axes.use_sticky_edges = False
    axes.margins(x=0.25, y=0.1)


def _draw_piston_range(axes: Axes, row: np.ndarray) -> None:
    flows_m3_s = row[machine.SLOW_SURGE_FLOW], row[machine.FAST_CHOKE_FLOW]
    axes.axvspan(*flows_m3_s, color="0.92", label="range of its pistons")


def _draw_points(axes: Axes, points: pd.DataFrame) -> None:
    if points.empty:
        return
    wanted = points[["wanted_flow_m3_s", "wanted_head_kj_kg"]].to_numpy()
    ran = points[["flow_m3_s", "head_kj_kg"]].to_numpy()
    is_moved = ~np.isclose(wanted, ran).all(axis=1)
    if is_moved.any():
        label = "wanted, before recycle or throttling"
        axes.plot(*wanted[is_moved].T, "x", color="tab:orange", markersize=4, label=label)
    axes.plot(*ran.T, ".", color="tab:blue", label="ran at")
    axes.plot(*ran[-1], "o", color="black", fillstyle="none", markersize=9, label="last")

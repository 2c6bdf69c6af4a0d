"""A made-up machine that follows the fan laws exactly, and small lines that use it."""

import numpy as np
import pandas as pd
from builders import SOUND_SQUARED, link, network, pipe

SPEEDS_RPM = (6000, 8000, 10_000)
# Flows in m3/s at full speed.
SURGE_M3_S = 1.5
CHOKE_M3_S = 3.0
EFFICIENCY = 0.8


def head_kj_kg(flow_m3_s, speed_rpm):
    return 70 * (speed_rpm / 1e4) ** 2 - 5 * flow_m3_s**2


def vendor_map(unit="c"):
    rows = [
        {"unit": unit, "speed_rpm": speed, "flow_m3_s": flow * speed / 1e4}
        for speed in SPEEDS_RPM
        for flow in np.linspace(SURGE_M3_S, CHOKE_M3_S, 4)
    ]
    points = pd.DataFrame(rows)
    heads = head_kj_kg(points["flow_m3_s"], points["speed_rpm"])
    return points.assign(head_kj_kg=heads, efficiency=EFFICIENCY)


def turbine(unit="c", power_mw=6.0):
    """It loses 1% of its power for each degree above 15, and burns 2 MW + 2.5 times its power."""
    rated = pd.DataFrame({"air_temperature_c": [-5, 15, 35], "max_power_mw": [1.2, 1.0, 0.8]})
    rated["max_power_mw"] *= power_mw
    burnt = pd.DataFrame({"shaft_power_mw": [2, 4, 6], "fuel_mw": [7, 12, 17]})
    return pd.concat([rated, burnt], ignore_index=True).assign(unit=unit)


def line(stations=None, **compressor):
    """The source feeds the compressor `c` through a short pipe, so it holds the suction."""
    bare = network(
        link("tie", "short_pipe", "s", "a"),
        link("c", "compressor", "a", "b", **compressor),
        pipe("p", "b", "u", km=30, mm=900),
    )
    return bare.replace(stations=stations)


def density(bar):
    return bar * 1e5 / SOUND_SQUARED


def isentropic_kj_kg(ratio):
    return SOUND_SQUARED / 1e3 * 1.3 / 0.3 * (ratio ** (0.3 / 1.3) - 1)


def ratio_for(kj_kg):
    return (1 + kj_kg * 1e3 / SOUND_SQUARED * 0.3 / 1.3) ** (1.3 / 0.3)

"""The surrogate with a temperature or a blend, against the simulator and the references."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from test_temperature import METHANE, buried, reference_line, worst_misses

import gaszoo

PAST = 24


def blended(hydrogen, unit="kg_s", **limits):
    """A loop that two sources feed, one of them with hydrogen."""
    net = network(
        pipe("a", "s", "j", 60),
        pipe("b", "j", "u1", 25, 500),
        pipe("c", "j", "k", 12, 400),
        link("v", "valve", "k", "u2"),
        pipe("d", "u2", "u1", 18, 400),
        pipe("e", "s2", "k", 9, 300),
        gas=METHANE,
        **limits,
    )
    per_kg_s = {"kg_s": 1, "nm3_h": 5000, "mw": 55}[unit]
    daily = 1 + 0.15 * np.sin(np.arange(PAST + 12) / 6)
    commands = {
        "s.set_pressure_bar": 70,
        f"s2.supply_{unit}": 6 * per_kg_s,
        f"u1.demand_{unit}": 45 * per_kg_s * daily,
        f"u2.demand_{unit}": 25 * per_kg_s,
        "s.set_hydrogen_fraction": hydrogen,
    }
    table = schedule(commands)
    return net, table, gaszoo.simulate(net, table)


def misses(point, states, like):
    wanted = states.loc[point.index, point.filter(like=like).columns]
    assert wanted.size
    return (point[wanted.columns] - wanted).abs(), wanted


def worst_share(point, states, like):
    miss, wanted = misses(point, states, like)
    return (miss / wanted.abs().max()).max(axis=None)


def linepack_error(point, states):
    ours = point.filter(like="linepack").sum(axis=1)
    return (ours / states.loc[point.index].filter(like="linepack").sum(axis=1) - 1).abs().max()


@pytest.mark.parametrize(
    ("begins", "unit", "is_sparse"),
    [
        (0, "kg_s", False),
        (20, "kg_s", True),
        (26, "kg_s", False),
        (20, "nm3_h", False),
        (20, "mw", True),
    ],
)
def test_a_fifth_of_hydrogen(model, begins, unit, is_sparse):
    net, table, states = blended([0] * begins + [0.2], unit)
    history = states[:PAST]
    if is_sparse:
        history = table[:PAST].join(history["u1.pressure_bar"])
    if begins > PAST:
        history = history.drop(columns="s.set_hydrogen_fraction")
    forecast = model.forecast(history, table[PAST:], network=net)
    point = forecast.point
    assert linepack_error(point, states) < 0.005
    assert misses(point, states, "pressure_bar")[0].max(axis=None) < 0.2
    assert misses(point, states, "hydrogen")[0].mean(axis=None) < 0.005
    assert worst_share(point, states, "wobbe") < 0.02
    assert worst_share(point, states, "delivered") < 1e-6
    assert worst_share(point, states, "a.inflow") < 0.05
    assert not len(gaszoo.diagnose(model, history, network=net))


def test_hydrogen_arrives_and_goes_off_spec(model):
    limits = {"u1": {"max_hydrogen_fraction": 0.1}, "u2": {"min_wobbe_index_mj_m3": 49.5}}
    net, table, states = blended([0] * 22 + [0.2], **limits)
    forecast = model.forecast(states[:PAST], table[PAST:], network=net)
    fine = gaszoo.simulate(net, table.resample("2min").interpolate())["u1.hydrogen_fraction"]
    arrival = forecast.arrivals.set_index(["node", "quantity"]).loc["u1", "hydrogen_fraction"]
    assert abs(arrival["time"] - fine.gt(arrival["after"] / 2).idxmax()) < pd.Timedelta("10min")
    ours, theirs = forecast.violations, gaszoo.find_violations(net, states)
    assert set(ours["kind"]) == {"above_max_hydrogen", "below_min_wobbe_index"}
    assert ours[["element", "kind", "start"]].equals(theirs[["element", "kind", "start"]])


@pytest.mark.parametrize("pieces", [1, 5])
def test_the_thermal_references(model, data, pieces):
    for _, case in pd.read_csv(data / "references" / "thermal" / "steady-pipes.csv").groupby(
        "case"
    ):
        net, nodes, commands = reference_line(case, pieces)
        point = model.forecast(commands[:5], commands[5:], network=net).point
        bar, kelvin = worst_misses(point, nodes, case)
        assert bar < 0.02 and kelvin < 0.2


def hot_line(heat=2.0, rows=PAST + 12):
    net = network(
        buried("a", "s", "j", 40, heat=heat),
        link("c", "compressor", "j", "k"),
        buried("b", "k", "m", 45, heat=heat),
        link("r", "regulator", "m", "n"),
        buried("d", "n", "u", 3, 500, heat=heat),
        buried("e", "m", "u2", 20, 300, heat=heat),
        gas=METHANE,
        n={"min_gas_temperature_c": 0},
    )
    commands = {
        "s.set_pressure_bar": 60,
        "s.set_gas_temperature_c": 20,
        "c.set_outlet_pressure_bar": [62] * (PAST + 1) + [70, 78],
        "r.set_outlet_pressure_bar": 25,
        "u.demand_kg_s": 50 + 10 * np.sin(np.arange(rows) / 6),
        "u2.demand_kg_s": 10,
    }
    table = schedule(commands)
    return net, table, gaszoo.simulate(net, table)


def test_a_compressor_heats_the_line(model):
    net, table, states = hot_line()
    forecast = model.forecast(states[:PAST], table[PAST:], network=net)
    kelvin = misses(forecast.point, states, "gas_temperature")[0]
    assert kelvin.max(axis=None) < 1 and kelvin.mean(axis=None) < 0.2
    assert misses(forecast.point, states, "pressure_bar")[0].max(axis=None) < 0.2
    assert linepack_error(forecast.point, states) < 0.005
    assert forecast.violations[["element", "kind"]].values.tolist() == [
        ["n", "below_min_gas_temperature"]
    ]
    assert not len(gaszoo.diagnose(model, states, network=net))

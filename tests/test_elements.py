"""Each element against its textbook law, through the simulator and through the surrogate."""

import numpy as np
import pandas as pd
import pytest
from builders import SOUND_SQUARED, link, network, node_imbalance, outlet_bar, pipe, schedule
from pytest import approx
from scipy.optimize import brentq

import gaszoo

BASE = {"s.set_pressure_bar": 60, "u.demand_kg_s": 50}


@pytest.fixture(params=["simulator", "surrogate"])
def settle(request):
    """Four steady rows, then two days under the commands' later values. Returns the last row."""

    def run(net, commands):
        padded = {k: np.r_[[np.atleast_1d(v)[0]] * 3, v] for k, v in commands.items()}
        table = schedule(padded, rows=100)
        if request.param == "simulator":
            states = gaszoo.simulate(net, table)
        else:
            model, history = request.getfixturevalue("model"), gaszoo.simulate(net, table[:4])
            states = model.forecast(history, table[4:], network=net).point
        assert node_imbalance(net, states) < 1e-5
        assert (states.filter(like=".pressure_") > 0).all(axis=None)
        return states.iloc[-1]

    return run


def station(**limits):
    return network(
        pipe("in", "s", "a"), link("c", "compressor", "a", "b", **limits), pipe("out", "b", "u")
    )


def test_pipe(settle):
    state = settle(network(pipe("p", "s", "u")), BASE | {"u.demand_kg_s": [20, 50]})
    end = outlet_bar(60, 50)
    assert state["u.pressure_bar"] == approx(end, rel=1e-6)
    mean_pa = 1e5 * 2 / 3 * (60**3 - end**3) / (60**2 - end**2)
    assert state["p.linepack_kg"] == approx(np.pi * 0.09 * 50e3 * mean_pa / SOUND_SQUARED, rel=1e-5)


def test_flow_reverses(settle):
    net = network(pipe("p", "s1", "s2"))
    state = settle(net, {"s1.set_pressure_bar": 60, "s2.set_pressure_bar": [55, 65]})
    assert outlet_bar(65, -state["p.inflow_kg_s"]) == approx(60, rel=1e-6)
    assert state["s1.injection_kg_s"] < 0


def test_gas_at_rest_on_a_hill_follows_the_barometric_formula(settle):
    net = network(pipe("p", "s", "u", km=90), u={"elevation_m": 1500})
    state = settle(net, BASE | {"u.demand_kg_s": 0})
    assert state["u.pressure_bar"] == approx(60 * np.exp(-9.80665 * 1500 / SOUND_SQUARED), rel=2e-5)


def test_flow_up_a_hill(settle):
    state = settle(network(pipe("p", "s", "u"), u={"elevation_m": 800}), BASE)
    s = 2 * 9.80665 * 800 / SOUND_SQUARED
    expected = np.sqrt((60**2 - (60**2 - outlet_bar(60, 50) ** 2) * np.expm1(s) / s) / np.exp(s))
    assert state["u.pressure_bar"] == approx(expected, rel=5e-5)


@pytest.mark.parametrize(
    ("flow", "roughness_mm"), [(50, 0.05), (50, 0.0), (0.5, 0.5), (0.002, 0.1)]
)
def test_friction_follows_colebrook_or_poiseuille(flow, roughness_mm):
    reynolds = 4 * flow / (np.pi * 0.6 * 1.1e-5)
    root = brentq(lambda x: x + 2 * np.log10(roughness_mm / 600 / 3.7 + 2.51 * x / reynolds), 1, 30)
    darcy = 64 / reynolds if reynolds < 1000 else root**-2
    net = network(pipe("p", "s", "u", roughness_mm=roughness_mm))
    state = gaszoo.simulate(net, schedule(BASE | {"u.demand_kg_s": flow})).iloc[0]
    assert 60 - state["u.pressure_bar"] == approx(60 - outlet_bar(60, flow, darcy=darcy), rel=2e-3)


def test_a_pressure_wave_travels_at_the_speed_of_sound():
    net = network(pipe("p", "s", "u", km=10, friction_factor=1e-6))
    table = schedule(
        {"s.set_pressure_bar": [60, 60.1], "u.demand_kg_s": 0}, rows=45, minutes=1 / 60
    )
    far_end = gaszoo.simulate(net, table, cell_km=0.02, step_s=0.02)["u.pressure_bar"].to_numpy()
    arrival = 10e3 / np.sqrt(SOUND_SQUARED)
    assert far_end[int(arrival) - 1] == approx(60, abs=2e-3)
    assert far_end[int(arrival) + 6] == approx(60.2, abs=5e-3)  # doubled by the closed end


@pytest.mark.parametrize(
    ("commands", "limits", "expected"),
    [
        ({"c.set_outlet_pressure_bar": [65, 70]}, {}, 70),
        ({"c.set_ratio": [1.1, 1.3]}, {}, 1.3 * outlet_bar(60, 50)),
        ({"c.set_outlet_pressure_bar": [65, 40]}, {}, outlet_bar(60, 50)),
        ({"c.set_outlet_pressure_bar": 70, "c.running": [1, 0]}, {}, outlet_bar(60, 50)),
        ({"c.set_outlet_pressure_bar": 70, "c.running": [0, 1]}, {}, 70),
        ({"c.set_outlet_pressure_bar": [60, 90]}, {"max_ratio": 1.2}, 1.2 * outlet_bar(60, 50)),
        ({"c.set_ratio": [1.05, 2]}, {"max_outlet_pressure_bar": 66}, 66),
    ],
)
def test_compressor_modes_and_limits(settle, commands, limits, expected):
    state = settle(station(**limits), BASE | commands)
    assert state["b.pressure_bar"] == approx(expected, rel=1e-6)
    assert state["c.flow_kg_s"] == approx(50, rel=1e-5)


def test_compressor_power_limit(settle):
    state = settle(
        station(max_power_mw=2, efficiency=0.75), BASE | {"c.set_outlet_pressure_bar": [60, 95]}
    )
    ratio = state["b.pressure_bar"] / state["a.pressure_bar"]
    head = 1.3 / 0.3 * SOUND_SQUARED * (ratio ** (0.3 / 1.3) - 1)
    assert state["c.flow_kg_s"] * head / 0.75 == approx(2e6, rel=1e-4)


@pytest.mark.parametrize(
    ("running", "limits", "flows"), [(1, {}, False), (0, {}, True), (0, {"bypass": 0}, False)]
)
def test_reverse_flow_at_a_compressor(settle, running, limits, flows):
    net = network(
        pipe("in", "s1", "a"), link("c", "compressor", "a", "b", **limits), pipe("out", "b", "s2")
    )
    commands = {"s1.set_pressure_bar": 60, "s2.set_pressure_bar": [62, 80], "c.running": running}
    flow = settle(net, commands | {"c.set_outlet_pressure_bar": 65})["c.flow_kg_s"]
    assert outlet_bar(80, -flow, km=100) == approx(60, rel=1e-5) if flows else flow == 0


@pytest.mark.parametrize(
    ("second_bar", "limits", "shares"),
    [(70, {}, (25, 25)), (69, {}, (50, 0)), (69, {"capacity_kg_s": 30}, (30, 20))],
)
def test_parallel_compressors(settle, second_bar, limits, shares):
    units = [link(name, "compressor", "a", "b", **limits) for name in ("c1", "c2")]
    net = network(pipe("in", "s", "a"), *units, pipe("out", "b", "u"))
    set_points = {"c1.set_outlet_pressure_bar": 70, "c2.set_outlet_pressure_bar": [70, second_bar]}
    state = settle(net, BASE | set_points)
    assert (state["c1.flow_kg_s"], state["c2.flow_kg_s"]) == approx(shares, abs=1e-4)


def test_a_loop_of_open_valves_shares_the_flow(settle):
    valves = [link(f"v{i}", "valve", *ends) for i, ends in enumerate(("ab", "ac", "cb"))]
    net = network(pipe("in", "s", "a"), *valves, pipe("out", "b", "u"))
    state = settle(net, BASE | {"v0.open": [0, 1]})
    assert state["u.pressure_bar"] == approx(outlet_bar(60, 50, km=100), rel=1e-6)
    assert (state["v0.flow_kg_s"], state["v1.flow_kg_s"]) == approx((100 / 3, 50 / 3), abs=1e-4)


def test_a_shut_off_section_keeps_its_gas(settle):
    net = network(
        pipe("main", "s", "u"),
        link("v", "valve", "s", "a"),
        pipe("spur", "a", "b"),
        link("r", "regulator", "b", "c"),
        link("w", "valve", "c", "d"),
    )
    commands = {"v.open": [1, 0], "s.set_pressure_bar": [60, 60, 50], "r.set_flow_kg_s": 5}
    state = settle(net, BASE | commands | {"w.open": 0})
    assert state[["a.pressure_bar", "b.pressure_bar", "c.pressure_bar"]].tolist() == approx(
        [60] * 3, abs=1e-3
    )
    assert state["r.flow_kg_s"] == approx(0, abs=1e-6)


@pytest.mark.parametrize(("set_bar", "expected"), [(40, 40), (59, outlet_bar(60, 50))])
def test_pressure_regulator(settle, set_bar, expected):
    net = network(pipe("in", "s", "a"), link("r", "regulator", "a", "b"), pipe("out", "b", "u"))
    state = settle(net, BASE | {"r.set_outlet_pressure_bar": [45, set_bar]})
    assert state["b.pressure_bar"] == approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("commands", "limits", "expected"),
    [
        ({"r.set_flow_kg_s": [10, 30]}, {}, 30),
        ({"r.set_flow_kg_s": [10, 30]}, {"capacity_kg_s": 20}, 20),
        ({"r.set_flow_kg_s": 10, "r.open": [1, 0]}, {}, 0),
        ({"r.set_flow_kg_s": 10, "s2.set_pressure_bar": [40, 70]}, {}, 0),
    ],
)
def test_flow_regulator(settle, commands, limits, expected):
    net = network(
        pipe("in", "s1", "a"), link("r", "regulator", "a", "b", **limits), pipe("out", "b", "s2")
    )
    state = settle(net, {"s1.set_pressure_bar": 60, "s2.set_pressure_bar": 40} | commands)
    assert state["r.flow_kg_s"] == approx(expected, abs=1e-6)


@pytest.mark.parametrize("ends", ["su", "us"])
def test_resistors(settle, ends):
    drag = network(link("d", "resistor", *ends, drag_factor=20, diameter_mm=400))
    density = 60e5 / SOUND_SQUARED
    speed = 50 / density / (np.pi * 0.04)
    demand = {"u.demand_kg_s": [10, 50]}
    assert settle(drag, BASE | demand)["u.pressure_bar"] == approx(
        60 - 10 * density * speed**2 / 1e5
    )
    fixed = network(link("d", "resistor", *ends, pressure_loss_bar=1.5))
    assert settle(fixed, BASE | demand)["u.pressure_bar"] == approx(58.5)


def test_a_source_stops_at_its_maximum_supply(settle):
    net = network(pipe("p1", "s1", "u"), pipe("p2", "s2", "u"), s1={"max_supply_kg_s": 30})
    commands = {"s1.set_pressure_bar": 60, "s2.set_pressure_bar": 60, "u.demand_kg_s": [20, 100]}
    state = settle(net, commands)
    assert (state["s1.injection_kg_s"], state["s2.injection_kg_s"]) == approx((30, 70), rel=1e-5)


def test_demand_too_high_is_curtailed_and_reported(settle):
    with pytest.warns(gaszoo.CurtailmentWarning, match="u from 2026-01-01"):
        state = settle(network(pipe("p", "s", "u")), BASE | {"u.demand_kg_s": [50, 500]})
    most = brentq(lambda flow: outlet_bar(60, flow / 2) ** 2 * 4 - 3 * 60**2 - 1.01325**2, 1, 200)
    assert state["u.delivered_kg_s"] == approx(most, rel=1e-5)
    assert state["u.pressure_bar"] == approx(1.01325, abs=1e-4)


def test_a_user_behind_a_closed_valve_gets_nothing(settle):
    net = network(pipe("p", "s", "a"), link("v", "valve", "a", "u"))
    with pytest.warns(gaszoo.CurtailmentWarning):
        state = settle(net, BASE | {"v.open": [1, 0]})
    assert state["u.delivered_kg_s"] == approx(0, abs=1e-6)


def test_a_flow_source_gives_way_at_its_maximum_pressure(settle):
    net = network(pipe("p", "s1", "s2"), s1={"max_pressure_bar": 65})
    with pytest.warns(gaszoo.CurtailmentWarning, match="s1 from"):
        state = settle(net, {"s1.supply_kg_s": [10, 200], "s2.set_pressure_bar": 60})
    assert outlet_bar(65, state["s1.injection_kg_s"]) == approx(60, rel=1e-6)


def test_a_network_at_50_mbar(settle):
    net = network(pipe("p", "s", "u", km=0.5, mm=100, friction_factor=0.03))
    state = settle(net, {"s.set_pressure_mbarg": 50, "u.demand_kg_s": [0.01, 0.03]})
    expected = outlet_bar(1.06325, 0.03, km=0.5, mm=100, darcy=0.03)
    assert state["u.pressure_mbarg"] == approx(1e3 * (expected - 1.01325), abs=1e-3)


def test_a_flow_regulator_in_a_section_that_is_shut_off(settle):
    inside = pipe("p", "a", "b"), link("r", "regulator", "b", "c"), pipe("q", "c", "d")
    net = network(
        link("v", "valve", "s", "a"), *inside, link("w", "valve", "d", "u"), pipe("main", "s", "u")
    )
    state = settle(net, BASE | {"r.set_flow_kg_s": 20, "v.open": [1, 0], "w.open": [1, 0]})
    assert state["r.flow_kg_s"] == approx(0, abs=1e-3)
    assert -1e-6 < state["d.pressure_bar"] - state["a.pressure_bar"] < 0.3
    assert outlet_bar(60, 30) < state["a.pressure_bar"] < 60


def test_gauge_and_absolute_pressures_in_one_table(settle):
    net = network(pipe("a", "s1", "u"), pipe("b", "s2", "u"))
    state = settle(
        net, {"s1.set_pressure_barg": 58.98675, "s2.set_pressure_mpa": 6, "u.demand_kg_s": [20, 50]}
    )
    assert state["a.inflow_kg_s"] == approx(25, rel=1e-4)
    assert state["u.pressure_bar"] == approx(outlet_bar(60, 25), rel=1e-5)


@pytest.mark.parametrize(("unit", "celsius"), [("nm3", 0), ("sm3", 15), ("sm3", 20)])
def test_standard_volumes_are_at_one_atmosphere(model, unit, celsius):
    gas = gaszoo.Gas(15, 18, compressibility=1, reference_temperature_c=celsius or 15)
    net, table = (
        network(pipe("p", "s", "u"), gas=gas),
        schedule({"s.set_pressure_bar": 60, f"u.demand_{unit}_s": 70}, 4),
    )
    states, kg_s = (
        gaszoo.simulate(net, table),
        70 * 101325 * 0.018 / 8.314462618 / (273.15 + celsius),
    )
    for found in (states, model.forecast(states, network=net).point):
        np.testing.assert_allclose(found["u.pressure_bar"], outlet_bar(60, kg_s), rtol=1e-5)


def test_a_long_pipe_at_one_minute_steps_does_not_ring(model):
    net, table = (
        network(pipe("p", "s", "u", 100)),
        schedule(BASE | {"u.demand_kg_s": [30] * 4 + [50]}, 1440, minutes=1),
    )
    states = gaszoo.simulate(net, table)
    for bar in (
        states["u.pressure_bar"],
        model.forecast(states[:4], table[4:], network=net).point["u.pressure_bar"],
    ):
        assert bar.diff().max() < 1e-5 and bar.iloc[-1] == approx(outlet_bar(60, 50, 100), rel=1e-5)


@pytest.mark.parametrize(("day", "hours"), [("2026-03-28", 23), ("2026-10-24", 25)])
def test_a_gas_day_at_a_clock_change(model, day, hours):
    """Gas goes in at a fixed rate and none leaves, so the line pack counts the hours."""
    net, days = (
        network(pipe("p", "s", "u")),
        pd.date_range(end=f"{day} 06:00", periods=4, tz="Europe/Berlin"),
    )
    states = gaszoo.simulate(
        net, schedule({"s.set_pressure_bar": 50, "u.demand_kg_s": 0}, 4).set_axis(days)
    )
    future = pd.DataFrame(
        {"s.supply_kg_s": 1.0, "u.demand_kg_s": 0.0}, pd.date_range(days[-1], periods=2)
    )
    states.iloc[-1, 0], states["s.supply_kg_s"] = np.nan, [np.nan] * 3 + [1]
    for found in (
        gaszoo.simulate(net, future, state=states),
        model.forecast(states, future[1:], network=net).point,
    ):
        assert found["p.linepack_kg"].iloc[-1] - states["p.linepack_kg"].iloc[0] == approx(
            hours * 3600, rel=5e-3
        )

"""Networks that are hard to solve: each solves, balances, and keeps to possible pressures."""

import families
import numpy as np
import pandas as pd
import pytest
from builders import link, network, outlet_bar, pipe, schedule
from pytest import approx

import gaszoo

pytestmark = pytest.mark.filterwarnings("ignore::gaszoo.CurtailmentWarning")


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize("step_s", [60, 10])
def test_the_simulator_on_each_family(family, step_s):
    for seed in range(20):
        net, table = families.hard_case(family, seed)
        states = gaszoo.simulate(net, table, step_s=step_s)
        assert not families.broken_laws(net, table, states), seed


@pytest.mark.parametrize("family", families.FAMILIES)
def test_the_surrogate_on_each_family(model, family):
    for seed in (*range(70, 85), 1065, 1070, 1102, 1141, 1162):
        net, table = families.hard_case(family, seed)
        states = model.forecast(gaszoo.simulate(net, table[:4]), table[4:], network=net).point
        assert not families.broken_laws(net, table, states), seed


def test_random_days():
    for seed in range(40_000_000, 40_000_020):
        net, table = families.random_day(seed)
        assert not families.broken_laws(net, table, gaszoo.simulate(net, table)), seed


@pytest.mark.parametrize("seed", range(2))
def test_a_street_grid_has_a_steady_state(seed):
    net, table = families.street_grid(50, seed)
    states = gaszoo.simulate(net, table)
    assert states.filter(like=".pressure_").to_numpy().min() > 2
    fed = states.filter(like=".injection_").sum(axis=None)
    assert fed == approx(table.filter(like=".demand_").sum(axis=None), rel=1e-7)


@pytest.mark.parametrize(("kind", "set_bar"), [("regulator", 40), ("compressor", 70)])
def test_an_idle_user_stays_at_what_its_control_gave(kind, set_bar):
    net = network(pipe("p", "s", "u"), link("k", kind, "u", "u2"))
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": 10, "u2.demand_kg_s": [5, 0]}
    table = schedule(commands | {"k.set_outlet_pressure_bar": set_bar + np.r_[0, 0, 1, 0]}, 48)
    bar = gaszoo.simulate(net, table)["u2.pressure_bar"]
    assert bar.max() == approx(set_bar + 1) and bar.iloc[-1] > set_bar - 1e-6


def test_an_idle_user_behind_a_wide_open_regulator_starts_at_its_inlet():
    net = network(pipe("p", "s", "u"), link("r", "regulator", "u", "u2"))
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": 50, "u2.demand_kg_s": 0}
    state = gaszoo.simulate(net, schedule(commands | {"r.set_outlet_pressure_bar": 80})).iloc[0]
    assert state["u2.pressure_bar"] == approx(outlet_bar(60, 50), rel=1e-6)


def test_a_user_on_a_hill_is_served_down_to_its_own_air():
    net = network(pipe("p", "s", "u", 1, 50), s={"elevation_m": 800}, u={"elevation_m": 800})
    state = gaszoo.simulate(net, schedule({"s.set_pressure_mbarg": 25, "u.demand_kg_s": 1})).iloc[0]
    assert state["u.pressure_mbarg"] == approx(0, abs=1e-3) and state["u.delivered_kg_s"] > 0


def test_a_supply_with_nowhere_to_go_is_refused(model):
    net = network(pipe("p", "s", "u"), link("v", "valve", "s2", "u"))
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": 20, "s2.supply_kg_s": 5}
    table = schedule(commands | {"v.open": [1, 1, 1, 1, 0, 0]})
    with pytest.raises(gaszoo.InputError, match=r"s2 has nowhere to go 2\.5 h after"):
        gaszoo.simulate(net, table)
    with pytest.raises(gaszoo.InputError, match="s2 has nowhere to go 1 h after"):
        model.forecast(gaszoo.simulate(net, table[:4]), table[4:], network=net)


def test_a_valve_gives_the_same_result_whether_it_is_merged_or_not():
    """`v1` shuts only at the very end of the longer schedule, which keeps it out of the merge."""
    net = network(
        pipe("in", "s", "a"),
        link("v1", "valve", "a", "b"),
        link("v2", "valve", "a", "c"),
        link("v3", "valve", "c", "b"),
        link("c1", "compressor", "b", "z"),
        link("c2", "compressor", "a", "z"),
        pipe("out", "z", "u"),
    )
    set_points = {f"{unit}.set_outlet_pressure_bar": 70 for unit in ("c1", "c2")}
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": [20, 60, 40], "v1.open": [1, 1, 1, 0, 0]}
    table = schedule(commands | set_points)
    merged = gaszoo.simulate(net, table[:3])
    pd.testing.assert_frame_equal(gaszoo.simulate(net, table)[:3], merged, rtol=1e-4)
    assert merged["v1.flow_kg_s"].iloc[0] == approx(10 * 2 / 3)


@pytest.mark.parametrize(
    "name",
    ["idle-user-behind-regulator", "regulators-in-series", "regulators-in-parallel", "street-grid"],
)
def test_reported_cases(model, data, name):
    net = gaszoo.read_network(data / "failing" / name / "network")
    table = gaszoo.read_table(data / "failing" / name / "schedule.csv")
    states = gaszoo.simulate(net, table, step_s=10)
    if name == "street-grid":
        # With perfectly smooth pipes, which never hindered the solve, it is 3.905 bar.
        assert 3.8 < states.filter(like=".pressure_").to_numpy().min() < 3.905
        return
    forecast = model.forecast(states[:12], table[12:36], network=net).point
    for found in (states, forecast):
        assert not families.broken_laws(net, table, found)
        assert found.filter(like="plant.pressure").to_numpy().max(initial=0) < 41.001

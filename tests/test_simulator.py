"""Physical laws on random networks, and how schedules are read."""

import warnings

import numpy as np
import pandas as pd
import pytest
from builders import (
    as_if_reversed,
    link,
    network,
    node_imbalance,
    pipe,
    schedule,
    shuffled_and_reversed,
)
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import gaszoo
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.network.layout import layout_of
from gaszoo.scenarios.schedules import draw_commands

LINE = network(pipe("p", "s", "u"))
BASE = {"s.set_pressure_bar": 60, "u.demand_kg_s": [20, 30, 50]}
seeds = st.integers(10_000_000, 20_000_000)


@given(seeds, st.sampled_from([1, 4]))
def test_mass_is_conserved_even_when_gas_runs_short(seed, load):
    case = gaszoo.random_case(seed)
    net, layout, typical = case.network, layout_of(case.network), case.typical_commands()
    typical.setpoints[:, layout.users] *= load
    (commands,) = draw_commands(net, typical, 1, gaszoo.Variation("anytime"), seed)
    result = run(net, build_grid(net, 10), commands, 300)
    linepack = result.states[:, layout.linepack].sum(axis=1)
    throughput = np.abs(result.states[:, layout.terminal_flow]).sum(axis=1).mean() * 86400 / 2
    assert abs(linepack[-1] - linepack[0] - result.net_supply_kg) < 1e-8 * throughput
    assert (result.states[:, layout.pressure] > 0).all()


def test_line_pack_grows_by_the_integral_of_the_commands():
    start = gaszoo.simulate(LINE, schedule(BASE)[:1]).iloc[0]
    table = schedule(
        {"s.supply_kg_s": [20, 20, 45, 30, 20], "u.demand_kg_s": [20, 20, 10, 25, 20]}, 49
    )
    states = gaszoo.simulate(LINE, table, state=start)
    gained = np.trapezoid(table["s.supply_kg_s"] - table["u.demand_kg_s"], dx=1800)
    change = states["p.linepack_kg"].iloc[-1] - states["p.linepack_kg"].iloc[1]
    assert change == approx(gained, abs=1e-8 * 20 * 86400)


@given(seeds)
def test_nodes_balance_whatever_the_row_order_and_pipe_direction(seed):
    net, typical = gaszoo.random_case(seed)
    (table,) = gaszoo.random_schedules(net, typical, variation=gaszoo.Variation(hours=6), seed=seed)
    with warnings.catch_warnings(action="ignore"):
        states, other = (
            gaszoo.simulate(n, table, cell_km=10) for n in (net, shuffled_and_reversed(net, 1))
        )
    assert node_imbalance(net, states) < 1e-5
    kept = states.filter(regex="pressure_bar|inflow|outflow|linepack").columns
    np.testing.assert_allclose(as_if_reversed(other)[kept], states[kept], rtol=1e-4, atol=2e-2)


def test_errors_fall_with_the_square_of_the_resolution():
    table = schedule(BASE | {"u.demand_kg_s": [20, 80, 30]})
    coarse, fine, exact = (
        gaszoo.simulate(LINE, table, cell_km=km, step_s=30 * km)["u.pressure_bar"]
        for km in (5, 2.5, 0.1)
    )
    assert 3 < (coarse - exact).abs().max() / (fine - exact).abs().max() < 5.5


def test_a_switch_takes_effect_just_after_its_row():
    net = network(pipe("p", "s1", "a"), link("v", "valve", "a", "b"), pipe("q", "b", "s2"))
    table = schedule({"s1.set_pressure_bar": 60, "s2.set_pressure_bar": 55, "v.open": [1, 0, 1, 1]})
    flow = gaszoo.simulate(net, table)["v.flow_kg_s"].to_numpy()
    assert flow[1] == approx(flow[0]) and flow[2] == 0 and flow[3] > 0


def test_a_source_changes_its_control_mode():
    net = network(pipe("p", "s1", "u"), pipe("q", "s2", "u"))
    modes = {"s1.set_pressure_bar": [60, np.nan, np.nan], "s1.supply_kg_s": [np.nan, 40, 40]}
    states = gaszoo.simulate(
        net, schedule(modes | {"s2.set_pressure_bar": 60, "u.demand_kg_s": 50})
    )
    assert states["s1.injection_kg_s"].tolist() == approx([25, 25, 40])


def test_a_run_continues_from_a_state(day):
    net, table, states = day
    rest = gaszoo.simulate(net, table[17:], state=states)
    pressures = states.filter(like=".pressure_").columns
    np.testing.assert_allclose(rest[pressures], states[17:][pressures], rtol=2e-4)


def test_units_are_converted_in_and_back_out():
    ours = gaszoo.simulate(LINE, schedule(BASE))
    density = 101325 * 0.018 / (8.314462618 * 273.15)
    table = schedule(
        {
            "S.Set_Pressure_PSIG": (60 - 1.01325) / 0.0689475729,
            "u.demand_nm3_h": np.array([20, 30, 50]) * 3600 / density,
        }
    )
    theirs = gaszoo.simulate(LINE, table.assign(note="ok"))
    assert theirs["u.pressure_psig"].to_numpy() * 0.0689475729 + 1.01325 == approx(
        ours["u.pressure_bar"]
    )
    assert theirs["p.inflow_nm3_h"].to_numpy() * density / 3600 == approx(ours["p.inflow_kg_s"])
    pd.testing.assert_frame_equal(theirs[table.columns], table)
    assert (theirs["note"] == "ok").all()


def test_blank_set_points_ramp_and_measurements_stand_in():
    expected = gaszoo.simulate(LINE, schedule(BASE | {"u.demand_kg_s": [20, 35, 50]}))
    got = gaszoo.simulate(
        LINE, schedule({"s.pressure_bar": 60, "u.delivered_kg_s": [20, np.nan, 50]})
    )
    assert got["u.pressure_bar"].tolist() == approx(expected["u.pressure_bar"].tolist())


def test_violations_name_the_element_and_time():
    net = network(
        pipe("p", "s", "u", friction_factor=0.01, capacity_kg_s=100), u={"min_pressure_bar": 40}
    )
    table = schedule(BASE | {"u.demand_kg_s": [20, 20, 900]}, rows=5)
    with pytest.warns(gaszoo.CurtailmentWarning, match="u from 2026-01-01 01:00"):
        found = gaszoo.find_violations(net, gaszoo.simulate(net, table)).set_index("kind")
    assert found["element"].to_dict() == {
        "curtailed": "u",
        "below_min_pressure": "u",
        "over_capacity": "p",
    }
    assert (found["start"] == table.index[2]).all() and found["limit"]["curtailed"] == 900


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ({"s.set_pressure_bar": 60}, "no command for u"),
        ({"u.demand_kg_s": 1}, "no command for s"),
        (BASE | {"x.demand_kg_s": 1}, "no element 'x'"),
        (BASE | {"s.demand_kg_s": 1}, "s has no demand"),
        (BASE | {"u.demand_t_h": 1}, "give the same thing"),
        (BASE | {"u.pressure_atm": 1}, "unknown unit 'atm'"),
        (BASE | {"u.presure_bar": 1}, "Did you mean 'u.pressure_bar'"),
        (BASE | {"s.set_pressure_bar": 6e6}, "check its unit"),
        (BASE | {"s.supply_kg_s": 5}, "leave one of the two blank"),
        (BASE | {"u.demand_kg_s": np.inf}, "infinite"),
        ({"s.supply_kg_s": 5, "u.demand_kg_s": 5}, "nothing fixes the pressure"),
    ],
)
def test_bad_schedules(commands, message):
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.simulate(LINE, schedule(commands))


def test_a_compressor_that_runs_against_its_open_bypass_is_named():
    net = network(
        pipe("p", "s", "a"), link("c", "compressor", "a", "u"), link("v", "valve", "a", "u")
    )
    with pytest.raises(gaszoo.InputError, match=r"1 h after the start: c, v"):
        gaszoo.simulate(net, schedule(BASE | {"c.set_outlet_pressure_bar": 70, "v.open": [0, 1]}))


@pytest.mark.parametrize(
    "resolution", [{"cell_km": 0}, {"step_s": -1}, {"cell_km": 1e-9}, {"step_s": 1e-9}]
)
def test_impossible_resolutions_are_refused(resolution):
    with pytest.raises(gaszoo.InputError):
        gaszoo.simulate(LINE, schedule(BASE), **resolution)


def test_a_state_without_the_terminals_flows_starts_with_the_right_ones(day):
    network, schedule, states = day
    terminals = states.filter(regex=r"\.(delivered|injection)_").columns
    again = gaszoo.simulate(network, schedule[5:8], state=states.drop(columns=terminals))
    np.testing.assert_allclose(again[terminals].iloc[0], states[terminals].iloc[5], atol=1e-4)

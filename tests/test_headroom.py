"""Headroom and survival, held against what the simulator then does."""

import warnings

import numpy as np
import pandas as pd
import pytest
from builders import link, network, outlet_bar, pipe, schedule
from pytest import approx
from scipy.optimize import brentq

import gaszoo
from gaszoo.cli.main import main

PAST = 4


def simulated(net, commands):
    with warnings.catch_warnings(action="ignore", category=gaszoo.CurtailmentWarning):
        return gaszoo.simulate(net, commands)


def found(model, net, commands, **options):
    history = simulated(net, commands[:PAST])
    return gaszoo.headroom(model, history, commands[PAST:], network=net, **options)


def violations_with(net, commands, element, extra_kg_s):
    """What a user would find who adds this to the future and simulates it."""
    commands = commands.copy()
    ahead = commands.index[PAST:]
    if f"{element}.set_pressure_bar" in commands:
        given = simulated(net, commands)[f"{element}.injection_kg_s"]
        commands.loc[ahead, f"{element}.supply_kg_s"] = given[ahead]
        commands.loc[ahead, f"{element}.set_pressure_bar"] = np.nan
    (column,) = commands.filter(regex=rf"^{element}\.(demand|supply)_kg_s")
    commands.loc[ahead, column] += extra_kg_s
    return gaszoo.find_violations(net, simulated(net, commands))


def assert_holds_and_is_close(net, commands, table):
    for row in table.itertuples():
        assert violations_with(net, commands, row.Index, row.headroom_kg_s).empty, row
        if row.limit != "assumed_max_pressure":
            beyond = violations_with(net, commands, row.Index, 1.05 * row.headroom_kg_s + 0.01)
            assert row.limit_at in beyond["element"].tolist() or row.limit == "max_supply", row
            assert len(beyond), row


def line(low_bar=40, **more):
    limits = {"u": {"min_pressure_bar": low_bar}, "s": {"max_pressure_bar": 70}} | more
    return network(pipe("p", "s", "u"), **limits)


def steady(rows=16, **commands):
    return schedule({"s.set_pressure_bar": 60, "u.demand_kg_s": 50} | commands, rows)


@pytest.mark.parametrize("seed", range(4))
def test_headroom_holds_in_the_simulator_and_a_little_more_does_not(model, seed):
    net, typical = gaszoo.random_case(seed)
    commands = gaszoo.random_schedules(net, typical, seed=seed)[0][:16]
    bar = simulated(net, commands)[[f"{node}.pressure_bar" for node in net.node["id"]]]
    limits = {"min_pressure_bar": 0.9 * bar.min().array, "max_pressure_bar": 1.05 * bar.max().array}
    net = net.replace(net.nodes.assign(**limits))
    some = net.node["id"][[*net.node.of_kind("source")[:2], *net.node.of_kind("user")[:3]]]
    table = found(model, net, commands, elements=some, outages=[])
    assert table.accepted and table.index.tolist() == some.tolist()
    assert_holds_and_is_close(net, commands, table)


def test_over_two_days_it_is_what_the_textbook_pipe_carries(model):
    table = found(model, line(), steady(rows=100), probability=None)
    most_kg_s = brentq(lambda flow: outlet_bar(60, flow) - 40, 50, 130)
    assert 0.98 * (most_kg_s - 50) < table.loc["u", "headroom_kg_s"] < most_kg_s - 50
    assert table.loc["u", ["limit", "limit_at"]].tolist() == ["min_pressure", "u"]


def test_a_capacity_and_a_source_s_most_supply_stop_it_and_units_are_the_user_s(model):
    links = pipe("a", "s", "j"), pipe("b", "s2", "j"), pipe("c", "j", "u", capacity_kg_s=70)
    net = network(*links, s2={"max_supply_kg_s": 25})
    commands = {"s.set_pressure_bar": 60, "s2.supply_kg_s": 20, "u.demand_t_h": 180}
    table = found(model, net, schedule(commands, 16))
    assert table.loc[["s2", "u"], "limit"].tolist() == ["max_supply", "capacity"]
    assert table.loc[["s2", "u"], "headroom_kg_s"].to_numpy() == approx([5, 20], rel=0.04)
    assert table.loc["u", "headroom"] == approx(3.6 * table.loc["u", "headroom_kg_s"])
    assert table.loc["u", ["planned_peak", "unit"]].tolist() == [approx(180), "t_h"]


def test_without_stated_limits_it_says_so_and_still_holds(model):
    net = network(pipe("p", "s", "u"), link("v", "valve", "s", "u2"))
    commands = steady(**{"u2.demand_kg_s": 1})
    table = found(model, net, commands)
    limits = {"s": "assumed_max_pressure", "u": "curtailed", "u2": "none_stated"}
    assert table["limit"].to_dict() == limits and table.loc["u2", "headroom"] == np.inf
    assert "State min_pressure_bar" in " ".join(table.notes)
    assert_holds_and_is_close(net, commands, table.drop("u2"))


def test_a_plan_that_crosses_a_limit_is_refused_and_leaves_none_to_those_who_worsen_it(model):
    limits = {"u": {"min_pressure_bar": 58}, "u2": {"min_pressure_bar": 40}}
    links = pipe("a", "s", "u3"), pipe("b", "u3", "u"), pipe("c", "s", "u2")
    commands = steady(**{"u2.demand_kg_s": 50, "u3.demand_kg_s": 0})
    table = found(model, network(*links, **limits), commands)
    assert not table.accepted and not table["plan_accepted"].any()
    assert table.violations["element"].tolist() == ["u"]
    assert table.loc[["u", "u3"], "headroom_kg_s"].tolist() == [0, 0]
    assert table.loc["u3", "limit_at"] == "u" and table.loc["u2", "headroom_kg_s"] > 50
    worse = violations_with(network(*links, **limits), commands, "u2", table.loc["u2", "headroom"])
    assert worse["worst"].to_numpy() == approx(table.violations["worst"].to_numpy(), abs=2e-3)


@pytest.mark.parametrize("demand_kg_s", [0, 5])
def test_a_user_or_source_behind_a_shut_valve_has_none(model, demand_kg_s):
    links = pipe("p", "s", "u"), link("v", "valve", "u", "u2"), link("w", "valve", "s2", "u")
    net = network(*links, u={"min_pressure_bar": 40})
    shut = {"v.open": 0, "w.open": 0, "u2.demand_kg_s": demand_kg_s, "s2.supply_kg_s": 0}
    table = found(model, net, steady(**shut))
    assert table.accepted == (demand_kg_s == 0)
    assert table.loc[["u2", "s2"], "headroom_kg_s"].tolist() == [0, 0]
    assert table.loc["u2", "limit"] == "curtailed" and table.loc["u", "headroom_kg_s"] > 50


def test_a_noisy_history_leaves_less_than_the_truth_would(model):
    net = line(low_bar=56)
    commands = steady(rows=60)
    history = simulated(net, commands[:48])[[*commands, "u.pressure_bar"]]
    history["u.pressure_bar"] += np.random.default_rng(0).normal(0, 0.1, 48)
    sure, likely = (
        gaszoo.headroom(model, history, commands[48:], network=net, probability=level)
        for level in (0.95, None)
    )
    assert 0 < sure.loc["u", "headroom"] < likely.loc["u", "headroom"]
    assert outlet_bar(60, 50 + sure.loc["u", "headroom"]) > 56


def test_a_user_survives_the_loss_of_its_source_as_long_as_the_simulator_says(model):
    links = pipe("p", "s", "u"), link("r", "regulator", "u", "u2")
    net = network(*links, u={"min_pressure_bar": 40}, u2={"min_pressure_bar": 5})
    commands = steady(**{"u2.demand_kg_s": 1, "r.set_outlet_pressure_bar": 10})
    table = found(model, net, commands)

    lost = commands[:1].reindex(commands.index[0] + pd.to_timedelta(range(200), "min")).ffill()
    lost = lost.drop(columns="s.set_pressure_bar").assign(**{"s.supply_kg_s": 0.0})
    with warnings.catch_warnings(action="ignore"):
        bar = gaszoo.simulate(net, lost, state=simulated(net, commands[:1]))["u.pressure_bar"]
    assert table.loc["u", "survives_h"] == approx((bar < 40).argmax() / 60, abs=0.02)
    assert table.loc[["u", "u2"], "worst_loss"].tolist() == ["s", "r"]
    assert table.loc["u2", "survives_h"] == 0 and table.survival.loc["r", "u"] == np.inf


def test_a_user_that_outlasts_the_future_is_given_its_length(model):
    table = found(model, line(), steady(**{"u.demand_kg_s": 1}))
    assert table.loc["u", "survives_h"] == 6 and pd.isna(table.loc["u", "worst_loss"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"elements": ["uu"]}, "uu is not a user or source. Did you mean 'u'"),
        ({"outages": ["p"]}, "p is not a source, compressor"),
        ({"probability": 1}, "probability is 1"),
    ],
)
def test_wrong_arguments_are_named(model, options, message):
    with pytest.raises(gaszoo.InputError, match=message):
        found(model, line(), steady(), **options)


def test_the_command_writes_the_table_and_gives_the_verdict(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(line(), "net")
    gaszoo.write_table(simulated(line(), steady()[:PAST]), "history.csv")
    gaszoo.write_table(steady()[PAST:], "future.csv")
    files = "--network net --history history.csv --future future.csv --output room.csv"
    main(["headroom", "surrogate-6h", *files.split()])
    assert capsys.readouterr().out.startswith("Accepted")
    written = pd.read_csv("room.csv", index_col="element")["headroom_kg_s"]
    assert written.to_numpy() == approx(found(model, line(), steady())["headroom_kg_s"].to_numpy())


def test_it_holds_with_warm_gas_and_a_blend(model):
    warm = pipe("p", "s", "u", friction_factor=0.01, ground_temperature_c=5, heat_transfer_w_m2_k=2)
    net = network(warm, gas=gaszoo.Gas(), u={"min_pressure_bar": 45})
    commands = steady(**{"s.set_gas_temperature_c": 50, "s.set_hydrogen_fraction": 0.2})
    # Four rows leave such a state in doubt, so only the forecast itself can be close.
    likely = found(model, net, commands, elements=["u"], probability=None)
    assert_holds_and_is_close(net, commands, likely)
    sure_kg_s = found(model, net, commands, elements=["u"]).loc["u", "headroom"]
    assert 0.8 < sure_kg_s / likely.loc["u", "headroom"] <= 1


def test_a_store_can_give_what_it_holds_and_no_more(model):
    store = {"kind": "storage", "working_gas_kg": 1e6, "inventory_kg": 1e5}
    net = network(pipe("a", "s", "u"), pipe("b", "s2", "u"), s2=store)
    commands = steady(**{"s2.supply_kg_s": 0})
    table = found(model, net, commands, elements=["s2"])
    assert table.loc["s2", "headroom"] == approx(1e5 / (5.75 * 3600), rel=0.02)
    assert_holds_and_is_close(net, commands, table)


@pytest.mark.parametrize("meter", ["u", "j"])
def test_it_holds_where_the_pipes_are_rougher_than_the_file_says(model, meter):
    def of_friction(darcy):
        links = [pipe(*ends, friction_factor=darcy) for ends in (("a", "s", "j"), ("b", "j", "u"))]
        return network(*links, u={"min_pressure_bar": 35})

    commands = steady(rows=60)
    history = simulated(of_friction(0.012), commands[:48])[[*commands, f"{meter}.pressure_bar"]]
    table = gaszoo.headroom(model, history, commands[48:], network=of_friction(0.01))
    extra_kg_s = table.loc["u", "headroom"]
    ahead = commands[48 - PAST :]
    assert violations_with(of_friction(0.012), ahead, "u", extra_kg_s).empty
    assert len(violations_with(of_friction(0.012), ahead, "u", 1.5 * extra_kg_s))

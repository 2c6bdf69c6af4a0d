"""Intervals follow what is unknown: unseen pipes, old readings, and demand that is not given."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from scipy.stats import norm

import gaszoo
from gaszoo.engine.linearised import Linearised
from gaszoo.intake.columns import to_slots
from gaszoo.intake.record import read_record
from gaszoo.network.layout import layout_of
from gaszoo.scenarios.arima import wander

NOW = 150
SEEN = "u1.pressure_bar"
BLIND = "u2.pressure_bar"


def fork(seen=0.01, blind=0.01, **nodes):
    """Two equal branches from one source."""
    return network(
        pipe("a", "s", "u1", 60, 400, friction_factor=seen),
        pipe("b", "s", "u2", 60, 400, friction_factor=blind),
        **nodes,
    )


@pytest.fixture(scope="module")
def commands():
    rows = 12 * 48
    rng = np.random.default_rng(0)
    day = 1 - 0.25 * np.cos(2 * np.pi * np.arange(rows) / 48)
    flows = 25 * day[:, None] * np.exp(0.08 * wander(rng, (rows, 1), 12))
    return schedule(
        {"s.set_pressure_bar": 60, "u1.demand_kg_s": flows[:, 0], "u2.demand_kg_s": flows[:, 0]}
    )


@pytest.fixture(scope="module")
def states(commands):
    return gaszoo.simulate(fork(), commands, step_s=300)


def width(forecast):
    low, high = forecast.interval(0.9)
    return high - low


def covers(forecast, true):
    low, high = forecast.interval(0.9)
    true = true.loc[low.index, low.columns]
    return (low <= true) & (true <= high)


def test_the_linearised_network_agrees_with_two_steady_solves():
    def looped(darcy):
        return network(
            pipe("a", "s", "j"),
            link("c", "compressor", "j", "k"),
            pipe("b", "k", "u", friction_factor=darcy),
            link("v", "valve", "k", "m"),
            pipe("d", "m", "u", 80, 400),
        )

    def solved(darcy, kg_s):
        given = {"s.set_pressure_bar": 50, "c.set_outlet_pressure_bar": 65, "u.demand_kg_s": kg_s}
        table = gaszoo.simulate(looped(darcy), schedule(given, 2))
        return read_record(net, to_slots(net, table), table.index)

    net = looped(0.01)
    base = solved(0.01, 70)
    linear = Linearised(net, np.ones(3), base.states[0], base.commands.setpoints[0], 1e12)
    causes = np.zeros((5, 2))
    causes[1, 0] = 0.01
    causes[4, 1] = -0.5
    others = solved(0.01 * np.exp(0.01), 70), solved(0.01, 70.5)
    true = np.column_stack([other.states[0] - base.states[0] for other in others])
    changes = linear.changes(causes)
    np.testing.assert_allclose(changes, true, rtol=0.06, atol=2e-3)
    slots = np.delete(np.arange(len(true)), layout_of(net).linepack)
    np.testing.assert_allclose(linear.sensitivities(slots) @ causes, changes[slots], atol=1e-6)


def test_a_blind_branch_is_wide_and_a_metered_one_narrow(model, commands):
    true = gaszoo.simulate(fork(blind=0.012), commands[: NOW + 12], step_s=300)
    history = commands[:NOW].join(true[SEEN])
    forecast = model.forecast(history, commands[NOW : NOW + 12], network=fork())
    assert (width(forecast)[BLIND] > 20 * width(forecast)[SEEN]).all()
    assert covers(forecast, true)[BLIND].all()
    again = model.forecast(history, commands[NOW : NOW + 12], network=fork())
    pd.testing.assert_frame_equal(width(forecast), width(again))


@pytest.mark.parametrize("rows", [4, NOW])
@pytest.mark.parametrize("columns", [[SEEN], None], ids=["sparse", "complete"])
def test_a_wrong_file_widens_the_interval_to_the_truth(model, commands, rows, columns):
    true = gaszoo.simulate(fork(0.012, 0.012), commands[: NOW + 12], step_s=300)
    history = (true if columns is None else commands.join(true[columns]))[NOW - rows : NOW]
    forecast = model.forecast(history, commands[NOW : NOW + 12], network=fork())
    assert covers(forecast, true)[[SEEN, BLIND]].all(axis=None)


def test_a_whole_state_and_a_whole_plan_leave_only_the_models_error(model, commands, states):
    forecast = model.forecast(states[:NOW], commands[NOW : NOW + 12], network=fork())
    assert width(forecast)[SEEN].max() < 0.1


def test_old_readings_widen_it(model, commands, states):
    history = commands[:NOW].join(states[[SEEN, BLIND]])
    future = commands[NOW : NOW + 12]
    widths = []
    for blank in ([], [SEEN, BLIND], history.columns):
        old = history.copy()
        old.loc[old.index[-24:], blank] = np.nan
        widths.append(width(model.forecast(old, future, network=fork()))[SEEN].iloc[0])
    assert 2 * widths[0] < widths[1] < widths[2] / 2


def test_it_covers_when_demand_is_not_given(model, states):
    inside = [
        covers(model.forecast(states[:row], network=fork()), states)[[SEEN, "u1.delivered_kg_s"]]
        for row in range(NOW, len(states) - 12, 13)
    ]
    assert pd.concat(inside).mean().between(0.84, 0.97).all()


def test_a_set_point_that_wanders_widens_it_unless_it_is_given(model, commands):
    walk = 60 + wander(np.random.default_rng(1), (len(commands),), 24)
    plan = commands.assign(**{"s.set_pressure_bar": walk})[: NOW + 12]
    history = gaszoo.simulate(fork(), plan[:NOW], step_s=300)
    given = model.forecast(history, plan[NOW:], network=fork())
    held = model.forecast(history, plan[NOW:].drop(columns="s.set_pressure_bar"), network=fork())
    np.testing.assert_allclose(held.point["s.pressure_bar"], walk[NOW - 1])
    moved = np.std(walk[12:NOW] - walk[: NOW - 12])
    assert width(held)["s.pressure_bar"].iloc[-1] == pytest.approx(3.29 * moved, rel=0.3)
    assert width(given)["s.pressure_bar"].max() < 0.05


def test_a_demand_forecast_brings_its_distribution(model, states):
    hourly = states[: 8 * 48 + 1 : 2].filter(like=".demand_")
    demand = gaszoo.load("demand-72h").forecast(hourly, states[8 * 48 + 2 : 8 * 48 + 14 : 2][[]])
    forecast = model.forecast(states[: 8 * 48 + 1], demand, network=fork())
    plain = model.forecast(states[: 8 * 48 + 1], demand.point, network=fork())
    pd.testing.assert_frame_equal(forecast.point, plain.point)
    ratio = width(forecast)["u1.delivered_kg_s"] / width(demand)["u1.demand_kg_s"]
    assert ratio.between(0.8, 1.35).all()
    assert width(forecast)[SEEN].iloc[-1] > 10 * width(plain)[SEEN].iloc[-1]


def test_a_warning_gives_the_chance_of_its_crossing(model, states):
    def chance(limit_bar):
        limited = fork(u1={"min_pressure_bar": limit_bar})
        return model.forecast(states[:NOW], network=limited).early_warning(0.999)["chance"].item()

    forecast = model.forecast(states[:NOW], network=fork())
    levels = norm.cdf([-1.5, 0.1, 2.0])
    chances = [chance(forecast.quantile(level)[SEEN].min()) for level in levels]
    # To cross at any row is somewhat likelier than to cross at the worst one.
    assert (levels - 0.02 < chances).all() and (chances < levels + 0.15).all()

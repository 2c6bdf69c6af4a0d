"""Demand that a future lacks is forecast from its own history."""

import numpy as np
import pytest
from builders import network, pipe, schedule
from scipy.signal import lfilter

import gaszoo
from gaszoo.estimation.demand_ahead import DemandAhead

USERS = ["u1.demand_kg_s", "u2.demand_kg_s"]
DELIVERED = ["u1.delivered_kg_s", "u2.delivered_kg_s"]
NOW = 4 * 48 + 8


def daily(rows, shift=0.0):
    return 1 - 0.4 * np.cos(2 * np.pi * (np.arange(rows) / 48 + shift))


def wandering(rng, shape, kept):
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=shape), axis=0)


@pytest.fixture(scope="module")
def town():
    """Two users whose days repeat exactly, and the true states."""
    net = network(pipe("a", "s", "u1", 80), pipe("b", "u1", "u2", 40, 400))
    demands = dict(zip(USERS, (50 * daily(260), 20 * daily(260, 0.05)), strict=True))
    commands = schedule({"s.set_pressure_bar": 70} | demands)
    return net, commands, gaszoo.simulate(net, commands)


def assert_follows(forecast, states, rtol=0.02):
    true = states.loc[forecast.point.index]
    np.testing.assert_allclose(forecast.point[DELIVERED], true[DELIVERED], rtol=rtol)
    np.testing.assert_allclose(
        forecast.point["u2.pressure_bar"], true["u2.pressure_bar"], rtol=5e-3
    )


@pytest.mark.parametrize("is_complete", [True, False])
def test_whatever_part_of_the_demand_is_lacking(model, town, is_complete):
    net, commands, states = town
    history = (states if is_complete else commands.join(states["u2.pressure_bar"]))[:NOW]
    whole = commands[NOW : NOW + 12]
    first_rows = whole.copy()
    first_rows.loc[whole.index[3:], USERS] = np.nan
    last_row = whole.copy()
    last_row.loc[whole.index[:-1], USERS] = np.nan
    one_row = whole[-1:].drop(columns=USERS)
    for future in (None, whole.drop(columns=USERS[0]), first_rows, last_row, one_row):
        assert_follows(model.forecast(history, future, network=net), states)


def test_demand_that_is_given_is_taken_as_it_stands(model, town):
    net, commands, states = town
    future = commands[NOW : NOW + 12].assign(**{USERS[0]: 33.0}).drop(columns=USERS[1])
    future.loc[future.index[1:-1:2], USERS[0]] = np.nan
    point = model.forecast(states[:NOW], future, network=net).point
    np.testing.assert_allclose(point[DELIVERED[0]], 33, rtol=1e-6)


@pytest.mark.parametrize("blank", ["demand", "."], ids=["demand alone", "everything"])
def test_a_blank_tail_of_the_history(model, town, blank):
    net, commands, states = town
    history = commands.join(states["u2.pressure_bar"])[:NOW].copy()
    history.loc[history.index[-24:], history.filter(regex=blank).columns] = np.nan
    assert_follows(model.forecast(history, network=net), states)


def test_old_spikes_and_sentinels_do_not_reach_the_profile(model, town):
    net, _, states = town
    history = states[:NOW].copy()
    history.loc[history.index[[10, 12]], USERS[0]] = 30_000, -999
    assert_follows(model.forecast(history, network=net), states)


def test_a_constant_user_stays_constant_and_a_tripped_one_stays_off():
    rng = np.random.default_rng(0)
    flows = daily(300)[:, None] * (1 + 0.03 * wandering(rng, (300, 8), 0.9))
    flows[:, 0] = 2.0
    flows[-3:, 1] = 0.0
    ahead = flows[-1] + DemandAhead(flows, 1800).changes(300 + np.arange(12))
    np.testing.assert_allclose(ahead[:, 0], 2.0)
    assert (ahead[:, 1] == 0).all() and (ahead >= 0).all()


@pytest.mark.parametrize("days", [3, 14])
def test_the_errors_cover_each_user_and_their_total(days):
    rng = np.random.default_rng(1)
    rows = 60 * 48
    weather = 0.08 * wandering(rng, (rows, 1), 0.98)
    flows = daily(rows)[:, None] * np.exp(weather + 0.04 * wandering(rng, (rows, 20), 0.8))
    each, total, gains = [], [], []
    for now in range(days * 48, rows - 12, 37):
        ahead = DemandAhead(flows[now - days * 48 : now], 1800)
        later = days * 48 + np.arange(12)
        moved = flows[now : now + 12] - flows[now - 1]
        missed = moved - ahead.changes(later)
        errors = ahead.errors(later, 48)
        each.append(np.abs(missed) < 1.645 * errors.std(axis=0))
        total.append(np.abs(missed.sum(axis=1)) < 1.645 * errors.sum(axis=2).std(axis=0))
        gains.append([np.abs(missed).mean(), np.abs(moved).mean()])
    assert 0.85 < np.mean(each) < 0.96 and 0.85 < np.mean(total) < 0.97
    ours, held = np.mean(gains, axis=0)
    assert ours < 0.4 * held

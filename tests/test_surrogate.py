"""The shipped surrogate on networks that it never saw, and the machinery that trains it."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from builders import as_if_reversed, node_imbalance, shuffled_and_reversed
from hypothesis import given, settings
from hypothesis import strategies as st
from references import relative_errors

import gaszoo

SCORED = r"\.(?:pressure|inflow|outflow)_"
unseen_seeds = st.integers(10_000_000, 20_000_000)


def errors(model, network, schedule, states, origins=(4, 15, 26, 36), steps=12):
    found = []
    for row in origins:
        point = model.forecast(
            states[row - 4 : row], schedule[row : row + steps], network=network
        ).point
        found.append(relative_errors(point, states[row : row + steps].filter(regex=SCORED)))
    return [np.concatenate(part) for part in zip(*found, strict=True)]


def assert_on_target(model, *cases):
    physics = copy.deepcopy(model)
    physics.net.learned = False
    ours, plain = (
        [np.concatenate(part) for part in zip(*(errors(m, *case) for case in cases), strict=True)]
        for m in (model, physics)
    )
    for error, baseline, limits in zip(ours, plain, ([0.02, 0.25], [0.25, 8]), strict=True):
        assert (100 * np.percentile(error, [50, 95]) < limits).all()
        assert 3 * np.median(error) < np.median(baseline)


def test_the_demo_network(model, day):
    assert_on_target(model, day)


def test_against_an_independent_solver(model, data):
    folder = data / "examples" / "switching"
    schedule, states = (gaszoo.read_table(folder / name) for name in ("schedule.csv", "states.csv"))
    network = gaszoo.read_network(folder / "network")
    assert_on_target(model, (network, schedule, schedule.join(states)))


@pytest.mark.filterwarnings("ignore::gaszoo.CurtailmentWarning")
def test_the_greek_network(model, data):
    folder, cases = data / "networks" / "gaslib-134", []
    network = gaszoo.read_network(folder)
    for seed, nomination in enumerate(sorted(folder.glob("nominations/*.scn"))[::6]):
        typical = gaszoo.plan_nomination(network, nomination).schedule
        (schedule,) = gaszoo.random_schedules(network, typical, seed=seed)
        cases.append((network, schedule, gaszoo.simulate(network, schedule)))
    assert_on_target(model, *cases)


@settings(max_examples=12)
@given(unseen_seeds)
def test_two_days_stay_balanced_and_close_whichever_way_pipes_are_drawn(model, seed):
    network, typical = gaszoo.random_case(seed)
    (schedule,) = gaszoo.random_schedules(
        network, typical, variation=gaszoo.Variation(hours=50), seed=seed
    )
    with warnings.catch_warnings(action="ignore"):
        states = gaszoo.simulate(network, schedule)
        point = model.forecast(states[:4], schedule[4:], network=network).point
        turned = shuffled_and_reversed(network, 1)
        other = model.forecast(as_if_reversed(states[:4]), schedule[4:], network=turned).point
    assert node_imbalance(network, point) < 1e-4
    pressure, _ = relative_errors(point[-24:], states[-24:].filter(regex=SCORED))
    assert np.median(pressure) < 0.05e-2
    pressure, flow = relative_errors(as_if_reversed(other), point.filter(regex=SCORED))
    assert np.percentile(pressure, 99) < 2e-5 and np.percentile(flow, 95) < 1e-3


def test_a_steady_state_stays_steady(model):
    network, typical = gaszoo.demo_case()
    history = gaszoo.simulate(network, typical[:4])
    point = model.forecast(history, network=network).point
    assert point.index.equals(typical.index[4:16])
    np.testing.assert_allclose(
        point, history[point.columns][[True] + [False] * 3].to_numpy().repeat(12, 0), rtol=1e-4
    )


def test_a_batch_gives_what_single_forecasts_do(model, day):
    network, schedule, states = day
    futures = [
        schedule[8:20],
        schedule[8:20].assign(**{"station.running": 0}),
        schedule[8:14],
        None,
    ]
    for future, batched in zip(
        futures, model.forecast_many(states[:8], futures, network=network), strict=True
    ):
        alone = model.forecast(states[:8], future, network=network)
        pd.testing.assert_frame_equal(batched.point, alone.point, atol=1e-4)


@pytest.mark.parametrize("minutes", [1, 5, 20, 60, 180])
def test_rows_at_any_spacing(model, minutes):
    network, typical = gaszoo.demo_case()
    variation = gaszoo.Variation(step_minutes=minutes, hours=21)
    (schedule,) = gaszoo.random_schedules(network, typical, variation=variation)
    states = gaszoo.simulate(network, schedule, step_s=15)
    pressure, flow = errors(model, network, schedule, states, [600 // minutes + 1], 360 // minutes)
    assert np.median(pressure) < 0.02e-2 and np.median(flow) < 0.25e-2


def test_commands_that_the_future_lacks_are_held(model, day):
    network, schedule, states = day
    held = (
        schedule[:10]
        .reindex(schedule.index[10:22], method="ffill")
        .assign(**{"city.demand_kg_s": 20})
    )
    full, short = (
        model.forecast(states[:10], f, network=network) for f in (held, held[["city.demand_kg_s"]])
    )
    pd.testing.assert_frame_equal(full.point, short.point)


def test_the_users_units_and_time_zone_come_back(model, day):
    network, schedule, states = day

    def theirs(table):
        bars = table.filter(regex="_bar$").columns
        table = table.assign(**{name: table[name] / 10 for name in bars}).tz_convert(
            "Europe/Athens"
        )
        return table.rename(columns=lambda name: name.replace("_bar", "_mpa"))

    ours = model.forecast(states[:8], schedule[8:20], network=network).point
    point = model.forecast(theirs(states[:8]), theirs(schedule[8:20]), network=network).point
    pd.testing.assert_frame_equal(point, theirs(ours), atol=1e-4)


def test_a_history_with_few_meters(model, day):
    network, schedule, states = day
    history = schedule.join(states[["city.pressure_bar", "highlands.pressure_bar"]])[:30].copy()
    history.iloc[-2:, -1] = np.nan
    point = model.forecast(history, schedule[30:42], network=network).point
    pressure, flow = relative_errors(point, states[30:42].filter(regex=SCORED))
    assert np.median(pressure) < 0.02e-2 and np.median(flow) < 0.25e-2


def test_violations_and_plot(model, day, tmp_path):
    network, schedule, states = day
    future = schedule[8:20].assign(**{"highlands.demand_kg_s": 300})
    with pytest.warns(gaszoo.CurtailmentWarning, match="highlands"):
        forecast = model.forecast(states[:8], future, network=network)
    assert forecast.violations.query("kind == 'curtailed'")["element"].tolist()[0] == "highlands"
    assert len(forecast.plot(truth=states, path=tmp_path / "f.png").axes) == 6
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes(model, day):
    network, schedule, states = day
    for history, future, net, message in (
        (states[:3], None, network, "history: it has 3 rows"),
        (states[:8], schedule[7:], network, "not after the history's end"),
        (states[:8], schedule[8:].tz_localize(None), network, "time zone"),
        (states[:8].reset_index(), None, network, "DatetimeIndex"),
        (states[:8], None, None, "a network is needed"),
        (states[:8] * np.nan, schedule[8:], network, "history: it has no value"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            model.forecast(history, future, network=net)

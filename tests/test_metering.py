"""The calorific model and the metering desk on records with gaps and faulty chromatographs."""

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe, schedule

import gaszoo
from gaszoo.scenarios.arima import wander

CV = "calorific_value_mj_m3"
ROWS = 24 * 12


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("calorific-15h")


@pytest.fixture(scope="module")
def line():
    """Two users on a line, one of them with a chromatograph, for 12 gas days and 15 h."""
    net = network(pipe("p", "s", "u1", 200, 900), pipe("q", "u1", "u2", 50, 700))
    rng = np.random.default_rng(0)
    rows = ROWS + 16
    daily = np.sin(2 * np.pi * np.arange(rows) / 24)
    commands = {
        "s.set_pressure_bar": 80,
        "u1.demand_kg_s": 100 + 30 * daily + 4 * wander(rng, (rows,), 10, 2),
        "u2.demand_kg_s": 50 + 3 * wander(rng, (rows,), 10, 2),
        f"s.set_{CV}": 39 + 0.4 * wander(rng, (rows,), 8, 2),
    }
    commands = schedule(commands, minutes=60).shift(freq="6h")
    states = gaszoo.simulate(net, commands)
    record = commands.join(states[f"u1.{CV}"]).rename(columns={f"s.set_{CV}": f"s.{CV}"})
    return net, record[: ROWS + 1], states


def gas_days(model, net, record, user="u1"):
    found = gaszoo.metering(model, record, network=net)
    return found.gas_days.query("user == @user").reset_index(drop=True), found.inputs


def changed(record, column, rows, value):
    record = record.copy()
    record.loc[record.index[rows], column] = value
    return record


def test_a_sound_record_has_nothing_estimated(model, line):
    for user in ("u1", "u2"):
        days, inputs = gas_days(model, *line[:2], user)
        assert (days["estimated_share"] == 0).all()
        assert inputs["used"].all() and not inputs["left_out"].any()


@pytest.mark.parametrize("fault", ["blank", "no rows", "zero", "sentinel", "frozen"])
def test_three_days_without_flow_are_substituted_and_shown(model, line, fault):
    net, record, _ = line
    rows = slice(102, 174)
    value = {"zero": 0, "sentinel": -999, "frozen": record["u1.demand_kg_s"].iloc[101]}
    faulty = changed(record, "u1.demand_kg_s", rows, value.get(fault, np.nan))
    faulty = faulty.drop(record.index[rows]) if fault == "no rows" else faulty
    sound, days = (gas_days(model, net, table)[0] for table in (record, faulty))
    assert days["energy_mwh"][4:8].sum() == pytest.approx(sound["energy_mwh"][4:8].sum(), rel=0.03)
    assert (days["flow_estimated_share"][5:7] == 1).all()
    assert (days["flow_estimated_share"].drop(range(4, 8)) == 0).all()


def test_a_metered_supply_gives_the_missing_flow(model, line):
    net, record, _ = line
    commands = changed(record, "u1.demand_kg_s", slice(110, 160), 70).drop(columns=f"u1.{CV}")
    record = commands.join(gaszoo.simulate(net, commands)["s.injection_kg_s"])
    faulty = changed(record, "u1.demand_kg_s", slice(102, 174), np.nan)
    sound, days = (gas_days(model, net, table)[0] for table in (record, faulty))
    np.testing.assert_allclose(days["energy_mwh"], sound["energy_mwh"], rtol=0.02)


@pytest.mark.parametrize(
    ("rows", "value", "cause"),
    [
        (slice(100, 172), None, "frozen"),
        (slice(10, None, 24), 36.1, "calibration gas"),
        (slice(120, 126), 42.0, "calibration gas"),
        ([130], 0.0, "dropout"),
        ([-1], 19.5, "spike"),
    ],
)
@pytest.mark.parametrize(("column", "user"), [(f"u1.{CV}", "u1"), (f"s.{CV}", "u2")])
def test_a_faulty_chromatograph_is_not_billed_on(model, line, column, user, rows, value, cause):
    net, record, _ = line
    faulty = changed(record, column, rows, record[column].iloc[99] if value is None else value)
    sound, _ = gas_days(model, net, record, user)
    days, inputs = gas_days(model, net, faulty, user)
    flagged = inputs[inputs["left_out"] > 0]
    assert flagged["column"].tolist() == [column] and cause in flagged["why"].item()
    assert flagged["left_out"].item() == len(record.index[rows])
    assert days["quality_estimated_share"].max() > 0 or (rows, user) == ([-1], "u2")
    if (cause, user) != ("frozen", "u2"):
        # Nothing but a straight line can bridge a source's gap.
        np.testing.assert_allclose(days[CV], sound[CV], atol=0.03 if user == "u1" else 0.1)


def test_calibration_gas_in_the_last_row_does_not_move_the_forecast(model, line):
    net, record, _ = line
    for column in (f"u1.{CV}", f"s.{CV}"):
        faulty = changed(record, column, slice(24, None, 24), 36.1)
        sound, ours = (model.forecast(table, network=net).point for table in (record, faulty))
        assert (ours - sound).abs().max(axis=None) < 0.15


def test_a_real_slug_is_believed_at_both_ends(model, line):
    net, record, _ = line
    commands = record.drop(columns=f"u1.{CV}")
    commands.loc[record.index[-30:-26], f"s.{CV}"] -= 3
    record = commands.join(gaszoo.simulate(net, commands)[f"u1.{CV}"])
    assert not model.forecast(record, network=net).inputs["left_out"].any()


@pytest.mark.parametrize("blank", [slice(None), [f"s.{CV}", f"u1.{CV}"]], ids=["all", "quality"])
def test_a_blank_tail_widens_the_intervals_as_a_shorter_history_does(model, line, blank):
    net, record, _ = line

    def width(forecast):
        low, high = forecast.interval(0.9)
        return (high - low)[-15:].mean(axis=None)

    times = pd.DataFrame(index=record.index[-12:].append(record.index[-15:] + pd.Timedelta("15h")))
    short = width(model.forecast(record[:-12], times, network=net))
    ours = width(model.forecast(changed(record, blank, slice(-12, None), np.nan), network=net))
    assert ours == pytest.approx(short, rel=0.15)
    assert short > 1.5 * width(model.forecast(record, network=net))


@pytest.mark.parametrize("minutes", [60, 300])
@pytest.mark.parametrize(("true_km", "more_flow"), [(400, 1), (375, 1), (400, 1.15)])
def test_off_spec_gas_never_comes_before_earliest(model, true_km, more_flow, minutes):
    commands = {
        "s.set_pressure_bar": 80,
        "u.demand_kg_s": [170] * 100 + [170 * more_flow],
        f"s.set_{CV}": [39] * 90 + [36] * 30,
    }
    table = schedule(commands, minutes=60)
    true = network(pipe("p", "s", "u", true_km, 900))
    arrival = (gaszoo.simulate(true, table.resample("5min").interpolate())[f"u.{CV}"] < 38).idxmax()
    times = pd.date_range(table.index[99], table.index[114], freq=f"{minutes}min")[1:]
    forecast = model.forecast(
        table[:100], pd.DataFrame(index=times), network=network(pipe("p", "s", "u", 400, 900))
    )
    early = arrival - forecast.off_spec(low=38)["earliest"].item()
    assert pd.Timedelta(0) <= early < pd.Timedelta("6h")


def test_the_bill_is_in_the_users_units(model):
    net = network(pipe("p", "s", "u", 50))
    commands = {"s.set_pressure_bar": 60, "u.demand_nm3_h": 1e5}
    table = schedule(commands | {"s.set_calorific_value_kwh_nm3": 11.3}, 55, minutes=60)
    found = gaszoo.metering(model, table, network=net, high=11.2)
    day = found.gas_days.iloc[1]
    assert day["volume_nm3"] == pytest.approx(24e5, rel=1e-4)
    assert day["energy_kwh"] == pytest.approx(24e5 * 11.3, rel=1e-4)
    assert day["calorific_value_kwh_nm3"] == pytest.approx(11.3, rel=1e-5)
    assert day[CV] == pytest.approx(11.3 * 3.6 * 273.15 / 288.15, rel=1e-3)
    assert found.off_spec["worst"].item() == pytest.approx(11.3, rel=1e-4)
    assert gaszoo.simulate(net, table)["u.calorific_value_kwh_nm3"].iloc[-1] == pytest.approx(11.3)


def test_finetuning_neither_learns_nor_scores_calibration_gas(model, line):
    net, record, _ = line
    faulty = changed(record, f"u1.{CV}", slice(10, None, 24), 36.1).assign(operator="A")
    report = gaszoo.finetune(model, faulty[:150], network=net, steps=2, progress=False).report
    assert report.inputs.set_index("column")["left_out"][f"u1.{CV}"] == 6
    assert report.inputs["used"].tolist() == [True] * 5 + [False]
    assert report.scores["after"].item() < 0.2


def test_mistakes(model, line):
    net, record, states = line
    ahead = states[ROWS + 1 :]
    for history, future, message in (
        (record, ahead[[]].assign(shift=1), "nothing in it can be used"),
        (record, ahead[[]].assign(**{f"s.set_{CV}": -999}), "no gas has"),
        (record.assign(**{f"u1.{CV}": record[f"u1.{CV}"] / 3.6}), None, "check its unit"),
        (record.assign(**{"u2.nomination_kg_s": 1}), None, "u2.demand_kg_s"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            model.forecast(history, future, network=net)


def test_the_papers_model_leaves_out_a_sentinel():
    net, commands = gaszoo.calorific_case(hours=48)
    states = gaszoo.simulate(net, commands, step_s=900)
    paper = gaszoo.load("calorific-15h-paper")
    sound = paper.forecast(states)
    ours = paper.forecast(changed(states, "user5.pressure_bar", [-1], -999))
    assert not sound.inputs["left_out"].any() and ours.inputs["left_out"].sum() == 1
    np.testing.assert_allclose(ours.point, sound.point, atol=0.02)

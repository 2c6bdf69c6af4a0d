"""A network's tables as operators have them: wrong names, bad readings, blanks and gauges."""

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe, schedule

import gaszoo
from gaszoo.cli.main import main
from gaszoo.intake.account import summary

METERS = ["suction.pressure_bar", "highlands.pressure_bar", "steelworks.pressure_bar"]


@pytest.fixture(scope="module")
def days():
    net, typical = gaszoo.demo_case()
    variation = gaszoo.Variation(hours=60, stop_chance=0.0)
    (commands,) = gaszoo.random_schedules(net, typical, variation=variation, seed=2)
    return net, commands, gaszoo.simulate(net, commands)


def worst_bar(forecast, states):
    point = forecast.point.filter(like=".pressure_")
    return (point - states.loc[point.index, point.columns]).abs().max(axis=None)


def left_out(result):
    inputs = result.inputs
    return inputs[inputs["left_out"] > 0].set_index("column")["left_out"].to_dict()


def scaled(table, column, rows, factor):
    table = table.copy()
    table.loc[table.index[rows], column] *= factor
    return table


@pytest.mark.parametrize(
    ("column", "nearest"),
    [
        ("station_running", "station.running"),
        ("Station Status", "station.running"),
        ("running_station", "station.running"),
        ("staton_running", "station.running"),
        ("running", "station.running"),
        ("station.open", "station.running"),
        ("station.tripped", "station.running"),
        ("station.setpoint_barg", "station.set_outlet_pressure_barg"),
        ("tie.status", "tie.open"),
        ("city.nomination_kg_s", "city.demand_kg_s"),
        ("city.flow_nm3_h", "city.demand_nm3_h"),
        ("city_demand_kg_s", "city.demand_kg_s"),
        ("citty.demnd_kg_s", "city.demand_kg_s"),
        ("power_plant_demand_mw", "power_plant.demand_mw"),
        ("Pressure at city gate (barg)", "city_gate.pressure_barg"),
        ("storage.nomination_kg_s", "storage.supply_kg_s"),
        ("terminal.hydrogen_fraction", "terminal.set_hydrogen_fraction"),
        ("city.gcv_kwh_m3", "city.calorific_value_kwh_m3"),
    ],
)
def test_a_near_name_is_refused_with_the_valid_one(model, days, column, nearest):
    net, commands, states = days
    with pytest.raises(gaszoo.InputError, match=f"Did you mean '{nearest}'"):
        gaszoo.simulate(net, commands[:2].assign(**{column: 0}))
    with pytest.raises(gaszoo.InputError, match=f"Did you mean '{nearest}'"):
        gaszoo.what_if(model, states[:8], [commands[8:10].assign(**{column: 0})], network=net)


@pytest.mark.parametrize(
    "column", ["set_temperature_c", "terminal.set_temperature_c", "city.set_gas_temperature_c"]
)
def test_a_gas_temperature_is_set_by_one_name_and_at_a_source(days, column):
    with pytest.raises(gaszoo.InputError, match="set_gas_temperature"):
        gaszoo.simulate(days[0], days[1][:2].assign(**{column: 40}))


def test_notes_are_carried_along_and_every_column_is_accounted_for(model, days):
    net, commands, states = days
    notes = {"operator": "A", "city.note": "ok", "temperature_c": 4, "price_eur_mwh": 30}
    history = states[:8].assign(**notes, **{"city.temperature_c": 3, "shift": 1})
    inputs = model.forecast(history, commands[8:20], network=net).inputs
    assert inputs["column"].tolist() == [*history, *commands]
    by_name = inputs[inputs["table"] == "history"].set_index("column")
    assert not by_name["used"][[*notes]].any() and (by_name["why"][[*notes]] != "").all()
    assert by_name["read_as"]["city.demand_kg_s"] == "command: demand of city, in kg_s"
    assert not inputs["left_out"].any()
    simulated = gaszoo.simulate(net, commands[:2].assign(**notes))
    assert simulated.inputs["used"].sum() == commands.shape[1]


def test_a_future_needs_a_command_or_no_column_at_all(model, days):
    net, commands, states = days
    ahead = commands[8:20]
    for future in (ahead[[]].assign(shift=1), ahead * np.nan, states[8:20][METERS]):
        with pytest.raises(gaszoo.InputError, match="nothing in it can be used"):
            model.forecast(states[:8], future, network=net)
    held = model.forecast(states[:8], network=net).point
    np.testing.assert_allclose(model.forecast(states[:8], ahead[[]], network=net).point, held)


@pytest.mark.parametrize("row", [-1, -2, -4])
@pytest.mark.parametrize(
    "column",
    [
        "highlands.pressure_bar",
        "terminal.pressure_bar",
        "city.pressure_bar",
        "crossing.pressure_bar",
        "trunk.inflow_kg_s",
        "north.outflow_kg_s",
        "city.demand_kg_s",
    ],
)
def test_a_halved_reading_in_a_complete_history(model, days, column, row):
    net, commands, states = days
    forecast = model.forecast(scaled(states[:40], column, [row], 0.5), commands[40:52], network=net)
    assert left_out(forecast) == {column: 1}
    assert worst_bar(forecast, states) < 0.1


@pytest.mark.parametrize("rows", [5, 40])
@pytest.mark.parametrize("row", [-1, -2, 0])
@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_a_bad_reading_in_a_sparse_history(model, days, factor, row, rows):
    net, commands, states = days
    history = commands.join(states[METERS])[:rows]
    sound, forecast = (
        model.forecast(table, commands[rows : rows + 12], network=net)
        for table in (history, scaled(history, METERS[1], [row], factor))
    )
    assert left_out(forecast) == {METERS[1]: 1}
    assert worst_bar(forecast, sound.point) < 0.02


@pytest.mark.parametrize("column", ["fork.pressure_bar", "city.pressure_bar"])
@pytest.mark.parametrize("factor", [0.5, 14.5])
def test_a_meter_that_is_always_wrong_in_a_complete_history(model, days, column, factor):
    net, commands, states = days
    history = scaled(states[:40], column, slice(None), factor)
    forecast = model.forecast(history, commands[40:52], network=net)
    assert left_out(forecast) == {column: 40}
    assert worst_bar(forecast, states) < 0.1


def test_a_wild_flow_at_a_source_with_no_meter_of_its_own(model, days):
    net, commands, states = days
    history = scaled(states[:40], "coast.inflow_kg_s", [-1], 10)
    history["terminal.injection_kg_s"] = np.nan
    forecast = model.forecast(history, commands[40:52], network=net)
    assert left_out(forecast) == {"coast.inflow_kg_s": 1}
    assert "blank throughout" in summary(forecast.inputs)
    assert worst_bar(forecast, states) < 0.1


def test_a_frozen_meter_in_a_complete_history(model, days):
    net, commands, states = days
    history = states[:60].copy()
    history.loc[history.index[36:], METERS[1]] = history[METERS[1]].iloc[36]
    forecast = model.forecast(history, commands[60:72], network=net)
    assert [*left_out(forecast)] == [METERS[1]]
    assert worst_bar(forecast, states) < 0.1


@pytest.mark.parametrize("is_complete", [True, False])
@pytest.mark.parametrize("age", [1, 2, 3])
@pytest.mark.parametrize("column", ["station.running", "tie.open", "power_plant.demand_kg_s"])
def test_a_real_event_in_the_last_rows_is_believed(model, days, column, age, is_complete):
    net, commands, _ = days
    commands = scaled(commands[:44], column, slice(40 - age, None), 0)
    states = gaszoo.simulate(net, commands)
    history = states if is_complete else commands.join(states[METERS])
    forecast = model.forecast(history[:40], commands[40:], network=net)
    assert not left_out(forecast)
    assert worst_bar(forecast, states) < 0.3


@pytest.mark.parametrize("rows", [[-1], [-3, -2, -1], [-8, -7]])
@pytest.mark.parametrize("factor", [0, 10, -999 / 28])
def test_a_demand_that_no_pressure_confirms_is_left_out(model, days, factor, rows):
    net, commands, states = days
    column = "power_plant.demand_kg_s"
    rows = rows[-1:] if factor == 10 else rows
    history = scaled(commands.join(states[METERS])[:60], column, rows, factor)
    forecast = model.forecast(history, commands[60:72], network=net)
    assert left_out(forecast) == {column: len(rows)}
    assert worst_bar(forecast, states) < 0.15


@pytest.mark.parametrize(
    ("change", "message"), [(lambda flow: -flow, "its sign"), (np.cumsum, "running total")]
)
@pytest.mark.parametrize("is_complete", [True, False])
def test_a_demand_that_is_wrong_throughout_is_refused(model, days, change, message, is_complete):
    net, commands, states = days
    history = (states if is_complete else commands)[:60].copy()
    history["city.demand_kg_s"] = change(history["city.demand_kg_s"])
    with pytest.raises(gaszoo.InputError, match=f"city.demand_kg_s.*{message}"):
        model.forecast(history, network=net)


def test_a_plan_with_a_sentinel_or_the_wrong_sign_is_refused(model, days):
    net, commands, states = days
    with pytest.raises(gaszoo.InputError, match="sentinel"):
        gaszoo.simulate(net, commands[:3].assign(**{"city.demand_kg_s": [30, -999, 30]}))
    with pytest.raises(gaszoo.InputError, match="its sign"):
        gaszoo.simulate(net, commands[:3].assign(**-commands[:3].filter(like=".demand_")))
    with pytest.raises(gaszoo.InputError, match="its sign"):
        model.forecast(states[:4], commands[4:8].assign(**{"city.demand_kg_s": -30}), network=net)


def test_a_delivered_flow_that_stands_in_must_be_positive_too(days):
    net, commands, _ = days
    plan = commands[:3].drop(columns="city.demand_kg_s").assign(**{"city.delivered_kg_s": -30})
    with pytest.raises(gaszoo.InputError, match="its sign"):
        gaszoo.simulate(net, plan)


def test_a_coarse_meter_on_the_measured_line_is_not_frozen(model, data):
    net = gaszoo.read_network(data / "measured" / "network")
    record = gaszoo.read_table(data / "measured" / "scada.csv")
    assert not left_out(model.reconstruct(record, network=net))


def test_a_set_point_logged_on_change_holds_in_a_record_and_ramps_in_a_schedule(model, days):
    net, commands, _ = days
    column = "station.set_outlet_pressure_bar"
    dense = commands.assign(**{column: np.where(np.arange(len(commands)) < 50, 70.0, 76.0)})
    logged = dense.assign(**{column: dense[column].where(dense[column].diff() != 0)})
    pd.testing.assert_frame_equal(
        *(model.forecast(table[:53], network=net).point for table in (logged, dense))
    )
    ramped = gaszoo.simulate(net, logged[:53])
    assert ramped["discharge.pressure_bar"].iloc[25] == pytest.approx(73)
    again = model.reconstruct(ramped[commands.columns], network=net)
    assert again["discharge.pressure_bar"].iloc[25] == pytest.approx(73, abs=1e-3)


@pytest.mark.parametrize("columns", [slice(None), METERS], ids=["complete", "sparse"])
def test_a_blank_tail_forecasts_as_a_shorter_history_does(model, days, columns):
    net, commands, states = days
    record = commands.join(states.drop(columns=commands.columns).loc[:, columns])
    blank = commands[:60].join(record.drop(columns=commands.columns)[:40])
    ours = model.forecast(blank, commands[60:72], network=net)
    short = model.forecast(record[:40], commands[40:72], network=net)
    for level in (0.05, 0.5, 0.95):
        pd.testing.assert_frame_equal(ours.quantile(level), short.quantile(level)[20:], atol=1e-6)


def test_reconstruction_replaces_what_it_does_not_believe(model, days):
    net, commands, states = days
    record = scaled(commands.join(states[METERS]), METERS[1], [30], 0.5)
    record.loc[record.index[50], "city.demand_kg_s"] = -999
    whole = model.reconstruct(record, network=net)
    assert left_out(whole) == {METERS[1]: 1, "city.demand_kg_s": 1}
    assert (whole - states)[METERS[1]].abs().max() < 0.05
    assert (whole - states)["city.demand_kg_s"].abs().max() < 2


def test_gauge_pressure_is_over_the_air_at_the_nodes_own_height():
    regulator = {"id": "r", "kind": "regulator", "from": "j", "to": "k"}
    heights = {name: {"elevation_m": 1000} for name in "jku"} | {"s": {"elevation_m": 500}}
    net = network(pipe("p", "s", "j", 2), regulator, pipe("q", "k", "u", 1), **heights)
    commands = {"s.set_pressure_barg": 4, "r.set_outlet_pressure_barg": 2, "u.demand_kg_s": 0.01}
    gauge = gaszoo.simulate(net, schedule(commands, 2)).iloc[-1]
    absolute = gaszoo.simulate(net, schedule(commands | {"s.pressure_bar": np.nan}, 2)).iloc[-1]
    # The standard atmosphere has 954.6 hPa at 500 m, and 898.7 hPa at 1,000 m.
    assert absolute["s.pressure_bar"] == pytest.approx(4.9546, abs=2e-4)
    assert absolute["u.pressure_bar"] == pytest.approx(2.8987, abs=2e-4)
    assert gauge["u.pressure_barg"] == pytest.approx(2, abs=1e-5)


def test_light_gas_gains_gauge_pressure_uphill(data):
    folder = data / "failing" / "gauge-on-a-hill"
    net = gaszoo.read_network(folder / "network")
    states = gaszoo.simulate(net, gaszoo.read_table(folder / "schedule.csv"))
    assert states["U.pressure_mbarg"].iloc[-1] == pytest.approx(27.5, abs=0.2)
    assert gaszoo.find_violations(net, states).empty


def test_check_lists_every_wrong_name_and_bad_value(days):
    net, commands, states = days
    table = scaled(commands.join(states[METERS]), METERS[0], [-1], 0.5)
    checked = gaszoo.check(table.assign(station_running=1, **{"tie.status": 1}), net)
    for expected in ("'station.running'", "'tie.open'", f"Lone spikes: {METERS[0]}"):
        assert expected in str(checked)
    assert not gaszoo.check(commands.join(states[METERS]), net).findings


def test_commands_say_what_they_read_and_warn_states_its_horizon(
    days, tmp_path, monkeypatch, capsys
):
    net, commands, states = days
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(net, "net")
    gaszoo.write_table(scaled(states[:40], METERS[1], [-1], 0.5).assign(shift="B"), "h.csv")
    gaszoo.write_table(commands[40:44], "plan.csv")
    for command in (
        "forecast surrogate-6h --history h.csv",
        "reconstruct surrogate-6h --data h.csv",
        "what-if surrogate-6h --history h.csv --schedules plan.csv",
        "warn surrogate-6h --history h.csv --future plan.csv",
    ):
        main([*command.split(), "--network", "net", "--output", "out.csv"])
        said = capsys.readouterr()
        assert f"{METERS[1]}: left out" in said.err and "shift: not used" in said.err
    assert f"in the next 2 h, up to {commands.index[43]}" in said.out


@pytest.mark.parametrize(
    ("name", "meant"), [("compressor_running", "station.running"), ("Valve status", "tie.open")]
)
def test_a_kind_in_place_of_an_id_is_refused(days, name, meant):
    net, commands, _ = days
    with pytest.raises(gaszoo.InputError, match=f"Did you mean '{meant}'"):
        gaszoo.simulate(net, commands[:3].assign(**{name: 0}))


def test_a_sparse_history_with_psi_under_bar_is_refused(model, days):
    net, commands, states = days
    history = commands.join(states[["highlands.pressure_bar"]] * 14.5)[:40]
    with pytest.raises(gaszoo.InputError, match="check the unit"):
        model.forecast(history, network=net)

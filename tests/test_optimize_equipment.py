"""`optimize` with fuel, storage, carried gas, and a state that had to be estimated."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from test_optimize import SET, assert_safe, replayed, with_columns
from test_temperature import METHANE, buried

import gaszoo

PEAK = 1 + 0.25 * np.sin(np.arange(28) / 4)


def optimized(model, net, commands, past=4, **options):
    history = gaszoo.simulate(net, commands[:past])
    best = gaszoo.optimize(model, history, commands[past:], network=net, **options)
    return best, assert_safe(net, history, best)


def test_least_fuel_moves_the_work_to_the_electric_unit(model):
    net = network(
        pipe("a", "s", "j", 30),
        link("turbine", "compressor", "j", "k", heat_rate_kj_kwh=10_000, efficiency=0.85),
        pipe("b", "k", "l", 30),
        link("motor", "compressor", "l", "m", efficiency=0.6),
        pipe("c", "m", "u", 30),
        u={"min_pressure_bar": 52},
    )
    commands = {"s.set_pressure_bar": 50, "turbine.set_ratio": 1.1, "motor.set_ratio": 1.15}
    commands = schedule(commands | {"u.demand_kg_s": 60}, 16)
    by_energy, _ = optimized(model, net, commands)
    history = gaszoo.simulate(net, commands[:4])
    by_fuel = gaszoo.optimize(model, history, commands[4:], network=net, minimize="fuel")
    assert_safe(net, history, by_fuel)
    energy, fuel = by_energy.summary["schedule"], by_fuel.summary["schedule"]
    assert fuel["fuel_mwh"] < 0.3 * energy["fuel_mwh"]
    assert fuel["energy_mwh"] > 1.1 * energy["energy_mwh"]
    assert "turbine.set_outlet_pressure_bar" not in by_fuel.schedule


def test_storage_shaves_the_peak_and_ends_no_emptier(model):
    site = {"kind": "storage", "working_gas_t": 5000, "inventory_t": 2000}
    net = network(
        pipe("a", "s", "j", 5),
        link("station", "compressor", "j", "k"),
        pipe("b", "k", "u", 80),
        link("t", "short_pipe", "store", "u"),
        store=site | {"max_withdrawal_kg_s": 30, "max_injection_kg_s": 30},
        u={"min_pressure_bar": 50},
    )
    commands = {"s.set_pressure_bar": 50, SET: 63, "store.supply_kg_s": 0}
    commands = schedule(commands | {"u.demand_kg_s": 60 * PEAK})
    alone, _ = optimized(model, net, commands)
    stored, states = optimized(model, net, commands, controls=["compressors", "storage"])
    assert stored.saving > alone.saving + 0.02 * alone.summary.loc["energy_mwh", "schedule"]
    assert states["store.inventory_kg"].iloc[-1] >= 2000e3
    assert stored.schedule["store.supply_kg_s"].iloc[2] > 5


def test_a_warm_blend_keeps_its_limits_and_takes_its_own_energy(model):
    net = network(
        buried("a", "s", "j", 20),
        link("station", "compressor", "j", "k"),
        buried("b", "k", "u", 60),
        gas=METHANE,
        u={"min_pressure_bar": 52},
    )
    commands = {"s.set_pressure_bar": 50, SET: 62, "u.demand_mw": 2500 * PEAK}
    commands = schedule(commands | {"s.set_hydrogen_fraction": 0.2, "s.set_gas_temperature_c": 30})
    best, states = optimized(model, net, commands)
    assert states["u.pressure_bar"].min() < 52.1
    history = gaszoo.simulate(net, commands[:4])
    scores = model.forecast(history, best.schedule, network=net).scores()
    energy_mwh = best.summary.loc["energy_mwh", "schedule"]
    assert energy_mwh == pytest.approx(scores["compressor_energy_mwh"], rel=0.03)


def test_a_few_noisy_meters_and_a_blank_tail_are_enough(model):
    net, typical = gaszoo.demo_case()
    commands = schedule(typical.iloc[0].to_dict(), 72)
    commands["city.demand_kg_s"] *= 1 + 0.3 * np.sin(np.arange(72) / 4)
    meters = gaszoo.simulate(net, commands[:48]).filter(regex="^(suction|fork|highlands).pres")
    meters *= np.random.default_rng(0).normal(1, 5e-4, meters.shape)
    history = commands[:48].join(meters[:46])
    best = gaszoo.optimize(model, history, commands[48:], network=net)
    states = assert_safe(net, history, best)
    assert states["highlands.pressure_bar"].min() < 58.1


def test_a_unit_that_has_tripped_unseen_is_not_counted_on(model):
    net, typical = gaszoo.demo_case()
    logged = schedule(typical.iloc[0].to_dict(), 108)
    logged["city.demand_kg_s"] *= 1 + 0.3 * np.sin(np.arange(108) / 4)
    true = logged.assign(**{"station.running": np.where(np.arange(108) < 90, 1, 0)})
    meters = gaszoo.simulate(net, true[:96]).filter(regex="^(suction|discharge|fork|highl).*pres")
    net = net.replace(with_columns(net.nodes, min_pressure_bar={"highlands": 45}))
    best = gaszoo.optimize(model, logged[:96].join(meters), logged[96:], network=net, linepack_t=0)
    assert "station" in best.notes[0]
    chosen = best.schedule.assign(**{"station.running": 0})
    states = replayed(net, true[:96], chosen)[1:]
    assert gaszoo.find_violations(net, states).empty
    pd.testing.assert_series_equal(
        best.states["highlands.pressure_bar"], states["highlands.pressure_bar"], atol=0.1
    )


def test_a_station_with_a_map_stops_rather_than_run_at_its_least_speed(model, data):
    folder = data / "networks" / "gaslib-24"
    net = gaszoo.read_network(folder)
    commands = gaszoo.plan_nomination(net, folder / "GasLib-24.scn").schedule[:16]
    commands = commands.drop(columns=commands.filter(regex="^CS").columns)
    commands[commands.filter(like=".set_pressure").columns] *= 0.8
    commands = commands.assign(**{f"CS{number}.set_ratio": 1.15 for number in (1, 2, 3)})
    commands = commands.assign(**{f"CS{number}.running": 1 for number in (1, 2, 3)})
    bar = gaszoo.simulate(net, commands[:4]).filter(like=".pressure_bar").iloc[0].to_numpy()
    nodes = net.nodes
    nodes["min_pressure_bar"] = np.where(nodes["kind"] == "user", 0.97 * bar, np.nan)
    best, _ = optimized(model, net.replace(nodes), commands, minimize="fuel")
    assert best.saving > 0.05 * best.summary.loc["fuel_mwh", "plan"]
    assert not best.schedule.filter(like=".running").all(axis=None)

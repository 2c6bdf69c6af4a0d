"""Compressor maps, drives, fuel and the losses inside stations, against sums done by hand."""

import numpy as np
import pandas as pd
import pytest
import torch
from builders import IDEAL, link, network, pipe, schedule
from pytest import approx
from station_cases import (
    CHOKE_M3_S,
    EFFICIENCY,
    SURGE_M3_S,
    density,
    head_kj_kg,
    isentropic_kj_kg,
    line,
    ratio_for,
    turbine,
    vendor_map,
)

import gaszoo
from gaszoo.cli.main import main
from gaszoo.engine.duty import duties, duties_in
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import run
from gaszoo.intake.columns import to_slots
from gaszoo.intake.record import read_record
from gaszoo.network.layout import layout_of
from gaszoo.scenarios.equipment import with_stations, with_storage

SUCTION_BAR = 50


def steady(net, demand_kg_s, outlet_bar, **more):
    commands = {
        "s.set_pressure_bar": SUCTION_BAR,
        "u.demand_kg_s": demand_kg_s,
        "c.set_outlet_pressure_bar": outlet_bar,
    }
    return gaszoo.simulate(net, schedule(commands | more, rows=1)).iloc[0]


def mapped(**tables):
    return line({"maps": vendor_map()} | tables)


def two_units(**tables):
    units = pd.DataFrame({"id": ["one", "two"], "station": "c", "map": "model"})
    return line({"units": units, "maps": vendor_map("model")} | tables)


def test_inside_its_map_a_unit_has_the_speed_and_power_of_its_point():
    state = steady(mapped(), 70, 70)
    head = isentropic_kj_kg(70 / SUCTION_BAR)
    flow_m3_s = 70 / density(SUCTION_BAR)
    assert head_kj_kg(flow_m3_s, state["c.speed_rpm"]) == approx(head)
    assert state["c.shaft_power_mw"] == approx(70 * head / EFFICIENCY / 1e3)
    surge_m3_s = SURGE_M3_S * np.sqrt(head / head_kj_kg(SURGE_M3_S, 1e4))
    assert state["c.surge_margin"] == approx(flow_m3_s / surge_m3_s - 1)
    assert state["c.recycle_kg_s"] == 0


def test_left_of_surge_it_recycles_and_pays_for_it():
    state = steady(mapped(), 20, 70)
    head = isentropic_kj_kg(70 / SUCTION_BAR)
    surge_kg_s = density(SUCTION_BAR) * SURGE_M3_S * np.sqrt(head / head_kj_kg(SURGE_M3_S, 1e4))
    assert state["b.pressure_bar"] == approx(70)
    assert state["c.flow_kg_s"] + state["c.recycle_kg_s"] == approx(surge_kg_s)
    assert state["c.shaft_power_mw"] == approx(surge_kg_s * head / EFFICIENCY / 1e3)


def test_below_its_least_speed_it_throttles():
    state = steady(mapped(), 45, 52)
    made_kj_kg = head_kj_kg(45 / density(SUCTION_BAR), 6000)
    assert state["b.pressure_bar"] == approx(52)
    assert state["c.speed_rpm"] == approx(6000)
    assert state["c.shaft_power_mw"] == approx(45 * made_kj_kg / EFFICIENCY / 1e3)


@pytest.mark.parametrize("demand_kg_s", [10, 80, 105])
def test_full_speed_limits_the_outlet(demand_kg_s):
    state = steady(mapped(), demand_kg_s, 120)
    flow_m3_s = max(demand_kg_s / density(SUCTION_BAR), SURGE_M3_S)
    assert state["b.pressure_bar"] == approx(SUCTION_BAR * ratio_for(head_kj_kg(flow_m3_s, 1e4)))
    assert state["c.speed_rpm"] == approx(1e4)


def test_no_more_than_the_choke_flow_is_compressed():
    commands = {"s.set_pressure_bar": 50, "u.demand_kg_s": [90, 150, 150], "c.set_ratio": 1.15}
    states = gaszoo.simulate(mapped(), schedule(commands, minutes=10))
    assert states["b.pressure_bar"].iloc[-1] > 50
    assert states["c.flow_kg_s"].iloc[-1] == approx(CHOKE_M3_S * density(SUCTION_BAR))


@pytest.mark.parametrize(
    ("column", "value", "power_mw"),
    [("note", 0, 3.0), ("temperature_c", 35, 2.4), ("c.air_temperature_f", 41, 3.3)],
)
def test_a_turbine_is_weaker_in_warm_air(column, value, power_mw):
    state = steady(mapped(drives=turbine(power_mw=3)), 70, 90, **{column: value})
    head = isentropic_kj_kg(state["b.pressure_bar"] / SUCTION_BAR)
    assert 70 * head / EFFICIENCY / 1e3 == approx(power_mw)
    assert state["c.shaft_power_mw"] == approx(power_mw)


def test_air_in_kelvin_is_refused_as_celsius():
    with pytest.raises(gaszoo.InputError, match=r"temperature_c is 290.*no temperature of the air"):
        steady(mapped(drives=turbine()), 70, 70, temperature_c=290)


@pytest.mark.parametrize(
    ("net", "fuel_mw"),
    [
        (mapped(drives=turbine()), lambda shaft_mw: 2 + 2.5 * shaft_mw),
        (line(heat_rate_kj_kwh=10_800), lambda shaft_mw: 3 * shaft_mw),
    ],
)
def test_fuel_comes_out_of_the_network(net, fuel_mw):
    quality = IDEAL.quality()
    net_mj_kg = IDEAL.gross_mj_kg * quality["net_calorific_value_mj_m3"]
    net_mj_kg /= quality["calorific_value_mj_m3"]
    state = steady(net, 70, 70)
    burnt_kg_s = fuel_mw(70 * isentropic_kj_kg(1.4) / EFFICIENCY / 1e3) / net_mj_kg
    assert state["c.fuel_kg_s"] == approx(burnt_kg_s)
    assert state["s.injection_kg_s"] == approx(70 + burnt_kg_s)
    assert state["tie.flow_kg_s"] == approx(70 + burnt_kg_s)
    assert steady(net, 70, 70, **{"c.running": 0})["c.fuel_kg_s"] == 0


def test_a_second_unit_starts_when_one_is_not_enough():
    net = two_units()
    found = duties(net, SUCTION_BAR, 70, np.array([[70.0], [140.0]]))
    names = [net.stations.configuration_names[int(n)] for n in found.configuration[:, 0]]
    assert names == ["one", "one + two"]
    assert found.shaft_power_mw[1] == approx(2 * found.shaft_power_mw[0])


def test_two_units_in_series_reach_the_square_of_one_ratio():
    stages = pd.DataFrame({"station": "c", "configuration": "up", "stage": [1, 2]})
    net = two_units(configurations=stages.assign(unit=["one", "two"]))
    one_ratio = ratio_for(head_kj_kg(80 / density(SUCTION_BAR), 1e4))
    assert steady(net, 80, 150)["b.pressure_bar"] == approx(SUCTION_BAR * one_ratio**2)


def test_pistons_follow_their_swept_volume_and_their_torque():
    unit = {"id": "k", "station": "c", "min_speed_rpm": 150, "max_speed_rpm": 350}
    unit |= {"swept_volume_m3": 0.5, "max_torque_knm": 120, "efficiency": 0.9}
    state = steady(line({"units": pd.DataFrame([unit])}), 70, 120)
    assert state["c.speed_rpm"] == approx(60 * 70 / density(SUCTION_BAR) / 0.5)
    assert 1e3 * state["c.shaft_power_mw"] / (2 * np.pi * state["c.speed_rpm"] / 60) == approx(120)


def test_a_stations_losses_cost_it_power_and_none_when_bypassed():
    net = line(
        max_power_mw=3, inlet_pressure_loss_bar=1, outlet_drag_factor=20, outlet_drag_bore_mm=400
    )
    outlet_bar = steady(net, 70, 90)["b.pressure_bar"]
    drag_bar = 20 * 70**2 / (2 * density(outlet_bar) * (np.pi * 0.2**2) ** 2) / 1e5
    head = isentropic_kj_kg((outlet_bar + drag_bar) / (SUCTION_BAR - 1))
    assert 70 * head / 0.8 / 1e3 == approx(3)
    assert steady(net, 70, 90, **{"c.running": 0})["b.pressure_bar"] == approx(SUCTION_BAR)


def test_a_regulators_losses_keep_it_from_a_set_point_near_its_inlet():
    losses = {"outlet_pressure_loss_bar": 0.75, "inlet_drag_factor": 20, "inlet_drag_bore_mm": 300}
    net = network(link("r", "regulator", "s", "a", **losses), pipe("p", "a", "u"))

    def outlet_bar(**commands):
        plan = schedule({"s.set_pressure_bar": 50, "u.demand_kg_s": 30} | commands, rows=1)
        return gaszoo.simulate(net, plan)["a.pressure_bar"].item()

    drag_bar = 20 * 30**2 / (2 * density(50) * (np.pi * 0.15**2) ** 2) / 1e5
    assert outlet_bar(**{"r.set_outlet_pressure_bar": 49.9}) == approx(49.25 - drag_bar)
    assert outlet_bar(**{"r.set_outlet_pressure_bar": 45}) == approx(45)
    assert outlet_bar() == approx(50)


@pytest.mark.parametrize("seed", range(4))
def test_random_days_keep_every_map_and_all_the_gas(seed):
    rng = np.random.default_rng(seed)
    net, typical = with_storage(with_stations(gaszoo.random_case(seed), rng), rng)
    plan = gaszoo.random_schedules(net, typical, seed=seed)[0]
    commands = read_record(net, to_slots(net, plan), plan.index).commands
    result = run(net, build_grid(net, 10.0), commands, 300.0)
    layout = layout_of(net)
    linepack_kg = result.states[:, layout.linepack].sum(axis=1)
    assert linepack_kg[-1] - linepack_kg[0] == approx(
        result.net_supply_kg, abs=1e-7 * linepack_kg[0]
    )
    assert (duties_in(net, result.states).load < 1.001).all()


@pytest.fixture(scope="module")
def stressed():
    """A station at its drive's limit, a regulator at its losses, and storage on its curve."""
    net = network(
        pipe("in", "s", "a", 40, 900),
        link("c", "compressor", "a", "b", inlet_pressure_loss_bar=0.5),
        pipe("main", "b", "d", 60, 800),
        link("j", "short_pipe", "d", "u1"),
        pipe("spur", "store", "d", 10, 400),
        link("r", "regulator", "d", "e", outlet_drag_factor=30, outlet_drag_bore_mm=200),
        pipe("town", "e", "u2", 10, 400),
        link("c2", "compressor", "a", "f", heat_rate_kj_kwh=11_000),
        pipe("side", "f", "u3", 30, 500),
        gas=gaszoo.Gas(),
        store={
            "kind": "storage",
            "working_gas_t": 2000,
            "inventory_t": 900,
            "max_withdrawal_kg_s": 15,
            "withdrawal_when_empty": 0.3,
        },
    ).replace(stations={"maps": vendor_map(), "drives": turbine(power_mw=3)})
    wave = 1 + 0.08 * np.sin(0.4 * np.arange(14))
    commands = {"s.set_pressure_bar": 52, "store.supply_kg_s": 20, "u1.demand_kg_s": 70 * wave}
    commands |= {"u2.demand_kg_s": 10 * wave, "u3.demand_kg_s": 20 * wave, "c2.set_ratio": 1.2}
    commands |= {"c.set_outlet_pressure_bar": 90, "r.set_outlet_pressure_bar": 90}
    plan = schedule(commands | {"temperature_c": np.linspace(5, 30, 14)})
    with pytest.warns(gaszoo.CurtailmentWarning, match="store"):
        return net, plan, gaszoo.simulate(net, plan)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_surrogate_follows_the_simulator(model, stressed, is_sparse):
    net, plan, states = stressed
    history = states[[*plan, "d.pressure_bar", "store.inventory_kg"]] if is_sparse else states
    with pytest.warns(gaszoo.CurtailmentWarning, match="store"):
        forecast = model.forecast(history[:6], plan[6:], network=net)
    for quantity, share in (("pressure_bar", 1e-3), ("inventory_kg", 2e-3), ("fuel_kg_s", 0.02)):
        found = forecast.point.filter(like=quantity)
        assert found.to_numpy() == approx(states[found.columns][6:].to_numpy(), rel=share)
    assert (forecast.quantile(0.05) <= forecast.quantile(0.95)).all(axis=None)
    power_mw = forecast.compressors.table.xs("c", level="station")["shaft_power_mw"]
    assert power_mw.to_numpy() == approx(3 - 0.03 * (plan["temperature_c"][6:] - 15), rel=5e-3)


MISSES_THE_AIM = pytest.mark.xfail(
    raises=AssertionError,
    strict=True,
    reason="the correction's gradient leaves out how a station's stiffness moves with the state",
)


@pytest.mark.parametrize(
    ("is_learned", "share"),
    [(False, 1e-4), (True, 1e-2), pytest.param(True, 1e-3, marks=MISSES_THE_AIM)],
)
def test_gradients_go_through_stations_and_storage(model, stressed, is_learned, share):
    net, plan, states = stressed
    precise = model.copy().double()
    precise.net.learned = is_learned
    forecast = gaszoo.Differentiable(precise, states[:6], plan[6:], network=net)
    rng = np.random.default_rng(0)
    weights = [torch.from_numpy(rng.normal(size=part.shape)) for part in forecast()]

    def score():
        found = forecast()
        found = found._replace(
            fuel_kg_s=100 * found.fuel_kg_s, inventory_kg=1e-4 * found.inventory_kg
        )
        wanted = ("pressure_bar", "injection_kg_s", "flow_kg_s", "compressor_energy_mwh")
        wanted += ("fuel_kg_s", "inventory_kg")
        parts = zip(found._fields, found, weights, strict=True)
        return sum((part * weight).sum() for name, part, weight in parts if name in wanted)

    tensors = [forecast.commands, forecast.start.pressure_bar, forecast.start.inventory_kg]
    tensors += [
        forecast.nodes[name]
        for name in ("working_gas_kg", "max_supply_kg_s", "withdrawal_when_empty")
    ]
    tensors += [
        forecast.links[name]
        for name in (
            "inlet_pressure_loss_bar",
            "outlet_drag_factor",
            "heat_rate_kj_kwh",
            "efficiency",
        )
    ]
    for tensor, gradient in zip(tensors, torch.autograd.grad(score(), tensors), strict=True):
        before = tensor.detach().clone()
        direction = before * torch.from_numpy(rng.uniform(0.5, 1.5, before.shape))
        sides = []
        for step in (1e-6, -1e-6, 0):
            tensor.data.copy_(before + step * direction)
            with torch.no_grad():
                sides.append(float(score()))
        expected = (sides[0] - sides[1]) / 2e-6
        assert float((gradient * direction).nansum()) == approx(expected, rel=share)


def test_the_report_and_the_picture(stressed, tmp_path):
    net, _, states = stressed
    found = gaszoo.compressors(net, states)
    table = found.table.xs("c", level="station")
    assert table["fuel_kg_s"].to_numpy() == approx(states["c.fuel_kg_s"], rel=2e-3)
    units = found.units
    assert units["shaft_power_mw"].to_numpy() == approx(units["available_power_mw"], rel=1e-4)
    axes = found.plot(path=tmp_path / "map.png").axes[0]
    drawn = next(curve for curve in axes.lines if curve.get_label() == "ran at").get_xydata()
    assert drawn[:, 1] == approx(head_kj_kg(drawn[:, 0], units["speed_rpm"].to_numpy()))
    with pytest.raises(gaszoo.InputError, match="'c2' is not a compressor with a map"):
        found.plot("c2")


def test_the_command_lists_and_draws(stressed, tmp_path, monkeypatch, capsys):
    net, _, states = stressed
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(net, "net")
    gaszoo.write_table(states, "states.csv")
    main(["compressors", "net", "states.csv", "--output", "duty.csv", "--plot", "map.png"])
    written = pd.read_csv("duty.csv").query("station == 'c'")
    assert written["speed_rpm"].to_numpy() == approx(states["c.speed_rpm"], rel=1e-5)
    assert "least_surge_margin" in capsys.readouterr().out
    assert (tmp_path / "map.png").exists()


@pytest.mark.parametrize(
    "sent", [{"s.set_hydrogen_fraction": 0.2}, {"s.set_gas_temperature_c": 45}]
)
def test_a_light_or_warm_gas_needs_more_speed(sent):
    net = mapped().replace(gas=gaszoo.Gas())
    commands = {"s.set_pressure_bar": 50, "u.demand_kg_s": 50, "c.set_ratio": 1.25}
    states = gaszoo.simulate(net, schedule(commands | sent, rows=2))
    usual = gaszoo.simulate(net, schedule(commands, rows=2))
    assert (states["c.speed_rpm"] > 1.05 * usual["c.speed_rpm"]).all()
    reported_rpm = gaszoo.compressors(net, states).table["speed_rpm"].to_numpy()
    assert reported_rpm == approx(states["c.speed_rpm"], rel=2e-3)

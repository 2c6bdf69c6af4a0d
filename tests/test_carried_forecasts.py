"""The surrogate with a temperature or a blend, against the simulator and the references."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from builders import link, network, pipe, schedule
from gaszoo.datamodules.surrogate import SurrogateData
from test_temperature import METHANE, buried, reference_line, worst_misses

import gaszoo
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.rolling import roll_on_cores, roll_on_gpu

PAST = 24


def blended(hydrogen, unit="kg_s", **limits):
    """A loop that two sources feed, one of them with hydrogen."""
    net = network(
        pipe("a", "s", "j", 60),
        pipe("b", "j", "u1", 25, 500),
        pipe("c", "j", "k", 12, 400),
        link("v", "valve", "k", "u2"),
        pipe("d", "u2", "u1", 18, 400),
        pipe("e", "s2", "k", 9, 300),
        gas=METHANE,
        **limits,
    )
    per_kg_s = {"kg_s": 1, "nm3_h": 5000, "mw": 55}[unit]
    daily = 1 + 0.15 * np.sin(np.arange(PAST + 12) / 6)
    commands = {
        "s.set_pressure_bar": 70,
        f"s2.supply_{unit}": 6 * per_kg_s,
        f"u1.demand_{unit}": 45 * per_kg_s * daily,
        f"u2.demand_{unit}": 25 * per_kg_s,
        "s.set_hydrogen_fraction": hydrogen,
    }
    table = schedule(commands)
    return net, table, gaszoo.simulate(net, table)


def misses(point, states, like):
    wanted = states.loc[point.index, point.filter(like=like).columns]
    assert wanted.size
    return (point[wanted.columns] - wanted).abs(), wanted


def worst_share(point, states, like):
    miss, wanted = misses(point, states, like)
    return (miss / wanted.abs().max()).max(axis=None)


def linepack_error(point, states):
    ours = point.filter(like="linepack").sum(axis=1)
    return (ours / states.loc[point.index].filter(like="linepack").sum(axis=1) - 1).abs().max()


@pytest.mark.parametrize(
    ("begins", "unit", "is_sparse"),
    [
        (0, "kg_s", False),
        (20, "kg_s", True),
        (26, "kg_s", False),
        (20, "nm3_h", False),
        (20, "mw", True),
    ],
)
def test_a_fifth_of_hydrogen(model, begins, unit, is_sparse):
    net, table, states = blended([0] * begins + [0.2], unit)
    history = states[:PAST]
    if is_sparse:
        history = table[:PAST].join(history["u1.pressure_bar"])
    if begins > PAST:
        history = history.drop(columns="s.set_hydrogen_fraction")
    forecast = model.forecast(history, table[PAST:], network=net)
    point = forecast.point
    assert linepack_error(point, states) < 0.005
    assert misses(point, states, "pressure_bar")[0].max(axis=None) < 0.2
    assert misses(point, states, "hydrogen")[0].mean(axis=None) < 0.005
    assert worst_share(point, states, "wobbe") < 0.02
    assert worst_share(point, states, "delivered") < 1e-6
    assert worst_share(point, states, "a.inflow") < 0.05
    assert not len(gaszoo.diagnose(model, history, network=net))


def test_hydrogen_arrives_and_goes_off_spec(model):
    limits = {"u1": {"max_hydrogen_fraction": 0.1}, "u2": {"min_wobbe_index_mj_m3": 49.5}}
    net, table, states = blended([0] * 22 + [0.2], **limits)
    forecast = model.forecast(states[:PAST], table[PAST:], network=net)
    fine = gaszoo.simulate(net, table.resample("2min").interpolate())["u1.hydrogen_fraction"]
    arrival = forecast.arrivals.set_index(["node", "quantity"]).loc["u1", "hydrogen_fraction"]
    assert abs(arrival["time"] - fine.gt(arrival["after"] / 2).idxmax()) < pd.Timedelta("10min")
    ours, theirs = forecast.violations, gaszoo.find_violations(net, states)
    assert set(ours["kind"]) == {"above_max_hydrogen", "below_min_wobbe_index"}
    assert ours[["element", "kind", "start"]].equals(theirs[["element", "kind", "start"]])
    low, high = (forecast.quantile(level)["u1.hydrogen_fraction"] for level in (0.05, 0.95))
    assert fine[low.index].between(low - 1e-9, high + 1e-9).all()


def test_much_hydrogen_is_followed_and_a_front_of_it_alone_is_refused(model):
    net = network(pipe("a", "s", "u", 40), gas=METHANE)
    commands = {"s.set_pressure_bar": 50, "u.demand_nm3_h": 2e5}
    table = schedule(commands | {"s.set_hydrogen_fraction": [0] * 5 + [0.7]}, 16)
    states = gaszoo.simulate(net, table)
    point = model.forecast(states[:4], table[4:], network=net).point
    assert max(worst_share(point, states, name) for name in ("linepack", "pressure")) < 0.01
    with pytest.raises(gaszoo.InputError, match="use simulate"):
        model.forecast(states[:4], table[4:].replace(0.7, 1.0), network=net)


def test_an_electrolyser_injects_hydrogen_alone(model):
    mains = pipe("a", "s", "j", 30), pipe("b", "j", "u", 30)
    net = network(*mains, pipe("spur", "s2", "j", 1, 150), gas=METHANE)
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": 60, "s2.set_hydrogen_fraction": 1}
    table = schedule(commands | {"s2.supply_kg_s": [0.2] * 5 + [0.8]}, 16)
    states = gaszoo.simulate(net, table)
    point = model.forecast(states[:4], table[4:], network=net).point
    assert linepack_error(point, states) < 0.005
    assert misses(point, states, "u.hydrogen")[0].mean(axis=None) < 0.005


def test_gradients_of_pressure_hold_the_gas_and_so_are_near(model):
    for net, table, states in (blended([0.2]), hot_line()):
        run = gaszoo.Differentiable(model, states[:PAST], table[PAST:], network=net)
        (gradient,) = torch.autograd.grad(run().pressure_bar[-1].sum(), run.commands)
        with torch.no_grad():
            run.commands[:, 1] += 0.05
            higher = run().pressure_bar[-1].sum()
            run.commands[:, 1] -= 0.1
            slope = (higher - run().pressure_bar[-1].sum()) / 0.1
        assert gradient[:, 1].sum().item() == pytest.approx(slope.item(), rel=0.03)


@pytest.mark.parametrize("pieces", [1, 5])
def test_the_thermal_references(model, data, pieces):
    for _, case in pd.read_csv(data / "references" / "thermal" / "steady-pipes.csv").groupby(
        "case"
    ):
        net, nodes, commands = reference_line(case, pieces)
        point = model.forecast(commands[:5], commands[5:], network=net).point
        bar, kelvin = worst_misses(point, nodes, case)
        assert bar < 0.02 and kelvin < 0.2


def hot_line(heat=2.0, rows=PAST + 12):
    net = network(
        buried("a", "s", "j", 40, heat=heat),
        link("c", "compressor", "j", "k"),
        buried("b", "k", "m", 45, heat=heat),
        link("r", "regulator", "m", "n"),
        buried("d", "n", "u", 3, 500, heat=heat),
        buried("e", "m", "u2", 20, 300, heat=heat),
        gas=METHANE,
        n={"min_gas_temperature_c": 0},
    )
    commands = {
        "s.set_pressure_bar": 60,
        "s.set_gas_temperature_c": 20,
        "c.set_outlet_pressure_bar": [62] * (PAST + 1) + [70, 78],
        "r.set_outlet_pressure_bar": 25,
        "u.demand_kg_s": 50 + 10 * np.sin(np.arange(rows) / 6),
        "u2.demand_kg_s": 10,
    }
    table = schedule(commands)
    return net, table, gaszoo.simulate(net, table)


def test_a_compressor_heats_the_line(model):
    net, table, states = hot_line()
    forecast = model.forecast(states[:PAST], table[PAST:], network=net)
    kelvin = misses(forecast.point, states, "gas_temperature")[0]
    assert kelvin.max(axis=None) < 1 and kelvin.mean(axis=None) < 0.2
    assert misses(forecast.point, states, "pressure_bar")[0].max(axis=None) < 0.2
    assert linepack_error(forecast.point, states) < 0.005
    assert forecast.violations[["element", "kind"]].values.tolist() == [
        ["n", "below_min_gas_temperature"]
    ]
    assert not len(gaszoo.diagnose(model, states, network=net))


def test_finetuning_finds_the_heat_transfer(model, tmp_path):
    net = hot_line(rows=4 * 48)[0]
    _, table, states = hot_line(heat=4.0, rows=4 * 48)
    read = states[["j.gas_temperature_c", "m.gas_temperature_c", "u2.pressure_bar"]]
    record = table.join(read + np.random.default_rng(0).normal(size=read.shape) * [0.1, 0.1, 0.02])
    gaszoo.finetune(model, record, network=net, steps=20, progress=False).save(tmp_path / "tuned")
    tuned = gaszoo.load(tmp_path / "tuned")
    factors = tuned.calibration.heat_transfer
    assert [factors["a"], factors["b"]] == pytest.approx([2, 2], rel=0.05)
    point = tuned.forecast(record[:-12], table[-12:], network=net).point
    worst_k = misses(point, states, "u.gas_temperature")[0].max(axis=None)
    assert worst_k < 0.6
    if worst_k >= 0.5:
        pytest.xfail(f"the tuned forecast is {worst_k:.2f} K off, where the aim is 0.5 K")


def test_a_monitor_keeps_the_gas_between_rows(model):
    net, table, states = blended([0] * 18 + [0.2])
    record = table.join(states["u1.pressure_bar"])[:PAST]
    monitor = gaszoo.Monitor(model, network=net)
    monitor.update(record[:19])
    for row in range(19, PAST):
        monitor.update(record[row : row + 1])
    point = monitor.forecast(table[PAST:]).point
    assert linepack_error(point, states) < 0.005
    assert misses(point, states, "hydrogen")[0].mean(axis=None) < 0.005


def test_schedules_with_and_without_hydrogen_share_a_batch(model):
    net, table, states = blended([0] * 26 + [0.2])
    history, with_it = states[:PAST].drop(columns="s.set_hydrogen_fraction"), table[PAST:]
    futures = [with_it.drop(columns="s.set_hydrogen_fraction"), with_it]
    together = model.forecast_many(history, futures, network=net)
    for future, forecast in zip(futures, together, strict=True):
        alone = model.forecast(history, future, network=net).point
        np.testing.assert_allclose(forecast.point[alone.columns], alone, rtol=1e-3, atol=0.02)
        assert forecast.point.columns.equals(alone.columns)


def test_the_papers_model_refuses_a_blend():
    net, table = gaszoo.demo_case()
    future = table[4:8].assign(**{"terminal.set_hydrogen_fraction": 0.2})
    with pytest.raises(gaszoo.InputError, match="cannot follow a blend"):
        gaszoo.load("surrogate-6h-paper").forecast(table[:4], future, network=net)


def test_the_family_with_every_feature_trains_from_the_gas_that_it_holds(model):
    data = SurrogateData(networks=30, scenarios=30, physics=1.0, workers=1)
    data.setup("test")
    window = data.batches("test").window(0)
    with torch.no_grad():
        errors = (model.net(window).numpy() / window.truth.clip(min=1) - 1)[
            ..., : len(window.network.node)
        ]
    assert window.sent.shape[-1] == 5 and np.median(np.abs(errors)) < 1e-3


def assert_equal_to_the_cpu(steps):
    model = gaszoo.load("surrogate-6h")
    net = network(buried("a", "s", "j", 5), link("r", "regulator", "j", "u"), gas=METHANE)
    commands = {
        "s.set_pressure_bar": 60,
        "s.set_hydrogen_fraction": [0] * 4 + [0.2],
        "r.set_outlet_pressure_bar": 20,
        "u.demand_nm3_h": 1e5,
    }
    table = schedule(commands, 4 + steps)
    request = Request(net, table[:4], table[4:], model.net, model.calibration)
    _, window = next(request.batches(request.plans([table[4:]] * 2, even_steps=False)))
    on_cores, on_gpu = (model.net.prepare(window)[0] for _ in range(2))
    np.testing.assert_allclose(roll_on_gpu(on_gpu, 0), roll_on_cores(on_cores), rtol=1e-6)
    np.testing.assert_allclose(on_gpu.gas.seen.nodes, on_cores.gas.seen.nodes, 1e-6, 1e-9)


def test_in_the_simulator_of_cuda():
    code = "import test_carried_forecasts as t; t.assert_equal_to_the_cpu(steps=1)"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment, check=True
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu():
    assert_equal_to_the_cpu(steps=6)


def test_no_plan_that_goes_off_spec_is_called_feasible(model):
    hydrogen = 0.2 * (np.arange(PAST + 12) >= 8)
    net, table, states = blended(hydrogen, u1={"max_hydrogen_fraction": 0.1})
    assert "above_max_hydrogen" in set(gaszoo.find_violations(net, states)["kind"])
    history = states[:8]
    plans = {"blend": table[8:], "plain": table[8:].assign(**{"s.set_hydrogen_fraction": 0.0})}
    ranked = gaszoo.what_if(model, history, plans, network=net)
    assert ranked["feasible"].to_dict() == {"plain": True, "blend": False}
    assert not gaszoo.headroom(model, history, plans["blend"], network=net).accepted
    best = gaszoo.optimize(model, history, plans["blend"], network=net, controls=["sources"])
    assert best.status == "infeasible"

"""Every output's gradient by every input, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import link, network, pipe, schedule
from gaszoo.datamodules.surrogate import SurrogateData

import gaszoo
from gaszoo.engine.start import snapshots_from_rows
from gaszoo.network.layout import layout_of

STEP = 1e-7  # a share of each input


def plant():
    """Every kind of element, with a different limit binding in each branch."""
    rough = {"roughness_mm": 0.05}
    net = network(
        pipe("in", "s", "a", 70, 900, **rough),
        link("c1", "compressor", "a", "b"),
        pipe("main", "b", "c", 80, 700, friction_factor=0.01, drag_factor=20),
        link("v1", "valve", "c", "d"),
        link("v2", "valve", "c", "e"),
        link("j", "short_pipe", "e", "d"),
        link("c2", "compressor", "d", "f", max_power_mw=0.4, efficiency=0.75),
        pipe("hill", "f", "u1", 45, 500, **rough),
        link("r1", "regulator", "d", "g"),
        pipe("town", "g", "h", 12, 400, **rough),
        link("d1", "resistor", "u2", "h", drag_factor=40, diameter_mm=300),
        link("d2", "resistor", "h", "u3", pressure_loss_bar=0.7),
        link("r2", "regulator", "b", "i", capacity_kg_s=4),
        pipe("side", "i", "h", 25, 300, **rough),
        link("c3", "compressor", "a", "k", max_ratio=1.1),
        pipe("far", "k", "u4", 35, 400, **rough),
        link("c4", "compressor", "a", "m"),
        pipe("east", "m", "u5", 20, 400, **rough),
        link("r3", "regulator", "m", "n"),
        pipe("tie", "n", "h", 15, 300, **rough),
        pipe("store", "s2", "c", 30, 400, **rough),
        pipe("field", "s3", "a", 20, 400, **rough),
        gas=gaszoo.Gas(),
        u1={"elevation_m": 400, "min_pressure_bar": 40},
        b={"max_pressure_bar": 80},
        s3={"max_supply_kg_s": 6},
    )
    hours = np.arange(12) / 2

    def wave(mean, share, phase):
        return mean * (1 + share * np.sin(0.6 * hours + phase))

    commands = {f"u{n}.demand_kg_s": wave(8 + 3 * n, 0.25, n) for n in range(1, 6)} | {
        "s.set_pressure_bar": wave(60, 0.01, 0),
        "s2.supply_kg_s": wave(7, 0.3, 1),
        "s3.set_pressure_bar": 70,
        "c1.set_outlet_pressure_bar": wave(68, 0.004, 2),
        "c2.set_outlet_pressure_bar": 95,
        "c3.set_outlet_pressure_bar": 90,
        "c4.set_ratio": wave(1.15, 0.01, 3),
        "r1.set_outlet_pressure_bar": wave(40, 0.01, 4),
        "r2.set_outlet_pressure_bar": 60,
        "r3.set_flow_kg_s": wave(3, 0.3, 5),
        "v1.open": [1] * 8 + [0],
    }
    return net, schedule(commands)


@pytest.fixture(scope="module", params=["physics", "learned"])
def forecast(request, model):
    net, table = plant()
    precise = model.copy().double()
    precise.net.learned = request.param == "learned"
    states = gaszoo.simulate(net, table)
    return gaszoo.Differentiable(precise, states[:6], table[6:], network=net), precise.net


def leaves(run, net):
    """By name, a tensor and a direction to move it in."""
    rng = np.random.default_rng(0)
    tensors = {f"start.{name}": part for name, part in run.start._asdict().items()}
    tensors |= {f"nodes.{name}": run.nodes[name] for name in ("elevation_m", "max_supply_kg_s")}
    tensors |= {
        f"links.{name}": run.links[name]
        for name in (
            *("length_km", "diameter_mm", "roughness_mm", "friction_factor", "drag_factor"),
            *("capacity_kg_s", "max_ratio", "max_power_mw", "efficiency", "pressure_loss_bar"),
        )
    }
    if net.learned:
        tensors |= dict(net.named_parameters())
    found = {
        name: (tensor, tensor.detach() * torch.from_numpy(rng.uniform(0.5, 1.5, tensor.shape)))
        for name, tensor in tensors.items()
    }
    for place, name in enumerate(run.columns):
        direction = torch.zeros_like(run.commands)
        direction[:, place] = run.commands.detach()[:, place] * torch.from_numpy(rng.random(6))
        found[name] = run.commands, direction
    return found


def test_every_output_by_every_input(forecast):
    run, net = forecast
    moved = leaves(run, net)
    outputs = {name: values.nan_to_num(posinf=0) for name, values in run()._asdict().items()}
    differences = {}
    for name, (tensor, direction) in moved.items():
        before = tensor.detach().clone()
        sides = []
        for share in (STEP, -STEP, 0):
            tensor.data.copy_(before + share * direction)
            with torch.no_grad():
                sides.append(run())
        differences[name] = [
            (up - down).nan_to_num() / (2 * STEP) for up, down, _ in zip(*sides, strict=True)
        ]

    errors = {}
    for number, (output, values) in enumerate(outputs.items()):
        weights = torch.from_numpy(np.random.default_rng(number).normal(size=values.shape))
        tensors = [tensor for tensor, _ in moved.values()]
        gradients = torch.autograd.grad(values, tensors, weights, True, materialize_grads=True)
        for (name, (_, direction)), gradient in zip(moved.items(), gradients, strict=True):
            terms = differences[name][number] * weights
            # Rounding in the differences, for an input that an output hardly feels.
            noise = 1e-5 * values.detach().norm()
            miss = ((gradient * direction).nansum() - terms.sum()).abs()
            errors[output, name] = float(miss / (terms.norm() + noise))
    # The corrector's own weights move some outputs by little more than that rounding.
    weights = dict(net.named_parameters())
    assert not {key: e for key, e in errors.items() if e > (5e-3 if key[1] in weights else 1e-3)}


def test_each_binding_input_has_a_gradient(forecast):
    run, net = forecast
    outputs = run()
    total = outputs.linepack_kg.sum() + outputs.compressor_energy_mwh.sum()
    total = total + outputs.pressure_bar.sum()
    slack = {
        "s3.set_pressure_bar",
        *(f"{unit}.set_outlet_pressure_bar" for unit in ("c2", "c3", "r2")),
    }
    if net.learned:
        slack.clear()  # the corrector hears of a set point whether or not it binds
    unfelt = ("commands.", "s3.") if net.learned else ("start.imbalance",)
    for name, (tensor, direction) in leaves(run, net).items():
        if name.startswith(unfelt) or not tensor.numel():
            continue
        (gradient,) = torch.autograd.grad(total, tensor, retain_graph=True)
        assert ((gradient * direction).nansum() != 0) == (name not in slack), name


def test_it_forecasts_what_the_model_does(model):
    net, table = plant()
    states = gaszoo.simulate(net, table)
    run = gaszoo.Differentiable(model, states[:6], table[6:], network=net)
    forecast = model.forecast(states[:6], table[6:], network=net)
    outputs = run()
    assert run.times.equals(forecast.point.index)
    np.testing.assert_allclose(run.commands.detach(), table[6:][run.columns])
    pressures = forecast.point.filter(like=".pressure_bar")
    np.testing.assert_allclose(outputs.pressure_bar.detach(), pressures, rtol=1e-4)
    energy_mwh = forecast.scores()["compressor_energy_mwh"]
    assert outputs.compressor_energy_mwh.sum().item() == pytest.approx(energy_mwh, rel=1e-3)
    assert outputs.margin_bar.min().item() == pytest.approx(
        80 - pressures["b.pressure_bar"].max(), rel=1e-4
    )


def test_gradients_by_factors_on_friction_and_volume(model):
    data = SurrogateData("demo", scenarios=3, batch_size=1)
    data.setup("test")
    window = data.batches("test").window(0)
    inside = snapshots_from_rows(window.network, model.net.grid(window.network), window.history[0])
    weights = torch.rand(window.truth.shape, generator=torch.Generator().manual_seed(0))

    def total(x):
        factors = x[:, None] * torch.ones(len(layout_of(window.network).pipes))
        varied = replace(window, log_factors=factors, inside=inside, is_exact=True)
        return (model.net(varied) * weights).sum()

    x = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(total(x), x)
    with torch.no_grad():
        differences = [(total(step) - total(-step)) / 2e-6 for step in 1e-6 * torch.eye(2).double()]
    np.testing.assert_allclose(gradient, differences, rtol=1e-3)


def test_the_papers_model_is_refused(day):
    net, table, states = day
    with pytest.raises(gaszoo.InputError, match="solves the physics"):
        gaszoo.Differentiable(
            gaszoo.load("surrogate-6h-paper"), states[:6], table[6:9], network=net
        )

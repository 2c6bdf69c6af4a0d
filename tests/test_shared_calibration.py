"""One calibration serves the surrogate and the calorific model, whose noisy meters are pooled."""

import json

import numpy as np
import pytest
from builders import network, pipe, schedule

import gaszoo
from gaszoo.estimation.calibration import Calibration
from gaszoo.scenarios.arima import wander

CV = "calorific_value_mj_m3"
MIXED = f"u.{CV}"


@pytest.fixture(scope="module")
def calorific():
    return gaszoo.load("calorific-15h")


def two_gases(darcy):
    """Friction decides how much of each the user gets."""
    return network(pipe("a", "s1", "u", friction_factor=darcy), pipe("b", "s2", "u"))


def test_the_surrogates_friction_sets_the_mixture(model, calorific):
    day = 100 + 30 * np.sin(2 * np.pi * np.arange(112) / 48)
    sources = {f"s{n}.set_pressure_bar": 70 for n in (1, 2)}
    commands = schedule(sources | {"u.demand_kg_s": day, f"s1.set_{CV}": 38, f"s2.set_{CV}": 42})
    true = gaszoo.simulate(two_gases(0.02), commands.drop(columns=commands.filter(like=CV)))
    mixed = 38 + 4 * true["b.outflow_kg_s"] / day
    file = two_gases(0.01)
    scada = commands.join(true[["u.pressure_bar", "a.inflow_kg_s"]])[:100]
    tuned = gaszoo.finetune(model, scada, network=file, steps=80, progress=False)

    def miss(model):
        point = model.forecast(commands[:100], commands[100:], network=file).point
        return (point[MIXED] - mixed[100:]).abs().max()

    assert miss(calorific.with_calibration(tuned)) < 0.02 < 0.25 < miss(calorific)


def test_a_model_keeps_its_own_values_and_saves_the_rest(model, calorific, tmp_path):
    timed = calorific.copy()
    timed.calibration = Calibration(volume={"a": 1.3})
    worn = model.copy()
    worn.calibration = Calibration(friction={"a": 2.0}, volume={"a": 1.01, "b": 0.99})
    timed.with_calibration(worn).save(tmp_path)
    assert gaszoo.load(tmp_path).calibration == Calibration({"a": 2.0}, {"a": 1.3, "b": 0.99})
    assert timed.calibration == Calibration(volume={"a": 1.3})
    with pytest.raises(gaszoo.InputError, match="has none"):
        calorific.with_calibration(model)

    commands = schedule(
        {"s1.set_pressure_bar": 70, "s2.set_pressure_bar": 70, "u.demand_kg_s": 90}, 4
    )
    plain, packed = (
        one.forecast(commands, network=two_gases(0.01)).point["a.linepack_kg"]
        for one in (model, model.with_calibration(timed))
    )
    np.testing.assert_allclose(packed, 1.3 * plain, rtol=1e-4)


def test_volumes_saved_by_the_first_release_still_load(calorific, tmp_path):
    calorific.save(tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    description["fitted"] = {"volumes": {"a": 1.3}}
    (tmp_path / "model.json").write_text(json.dumps(description))
    assert gaszoo.load(tmp_path).calibration == Calibration(volume={"a": 1.3})


@pytest.mark.filterwarnings("ignore:no quality is given")
@pytest.mark.parametrize("source_is_read", [True, False])
def test_noisy_chromatographs_together_beat_any_one(calorific, source_is_read):
    """Eight users along a line, whose meters all have twice the noise that the gas has swing."""
    nodes = ["s", *(f"u{n}" for n in range(8))]
    net = network(*(pipe(f"p{n}", nodes[n], nodes[n + 1], 15, 800) for n in range(8)))
    rng = np.random.default_rng(0)
    sent = 39 + 0.3 * wander(rng, (400,), 20, 2)
    demands = {f"{user}.demand_kg_s": 20 for user in nodes[1:]}
    commands = schedule({"s.set_pressure_bar": 70, f"s.set_{CV}": sent} | demands, minutes=60)
    true = gaszoo.simulate(net, commands).filter(like=f".{CV}")
    seen = commands.drop(columns=f"s.set_{CV}").join(true + 0.6 * rng.normal(size=true.shape))
    if source_is_read:
        seen[f"s.{CV}"] = sent + 0.6 * rng.normal(size=len(sent))
    errors, inside = [], []
    for row in range(150, 395, 8):
        forecast = calorific.forecast(seen[:row], seen[row : row + 2][[]], network=net)
        low, high = (end[f"u7.{CV}"].iloc[-1] for end in forecast.interval(0.9))
        errors.append(forecast.point[f"u7.{CV}"].iloc[-1] - true[f"u7.{CV}"].iloc[row + 1])
        inside.append(low <= true[f"u7.{CV}"].iloc[row + 1] <= high)
    assert np.sqrt(np.mean(np.square(errors))) < 0.14 and np.mean(inside) > 0.8

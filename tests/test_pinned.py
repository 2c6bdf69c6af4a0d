"""What release 0.1.0 simulated, and forecast with its own weights, on four networks."""

from pathlib import Path

import numpy as np
import pytest

import gaszoo

PINNED = Path(__file__).parent / "fixtures" / "pinned"


@pytest.fixture(params=["demo", "30000021", "30000050", "30000100"])
def case(request):
    name = request.param
    network = (gaszoo.demo_case() if name == "demo" else gaszoo.random_case(int(name))).network
    simulated = gaszoo.read_table(PINNED / f"{name}-simulated.csv")
    schedule = simulated.filter(regex=r"\.(?:set_|demand|supply|open|running)")
    return network, schedule, simulated, gaszoo.read_table(PINNED / f"{name}-forecast.csv")


def assert_as_pinned(found, pinned):
    """Flows just after a switch depend on where Newton's method stops."""
    errors = (found.loc[pinned.index, pinned.columns] - pinned).abs() / pinned.abs().clip(lower=1)
    assert errors.filter(regex="pressure|linepack").max(axis=None) < 2e-4
    assert np.percentile(errors.filter(like="_kg_s"), 99) < 3e-3


def test_the_simulator(case):
    network, schedule, simulated, _ = case
    assert_as_pinned(gaszoo.simulate(network, schedule), simulated)


def test_the_released_weights(case):
    network, schedule, simulated, forecast = case
    model = gaszoo.load(PINNED / "model")
    assert_as_pinned(model.forecast(simulated[:5], schedule[5:], network=network).point, forecast)

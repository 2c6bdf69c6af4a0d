"""The fine simulator, started from a surrogate's estimated state."""

import numpy as np

import gaszoo
from gaszoo.estimation.calibration import Calibration
from gaszoo.models.surrogate.request import Request
from gaszoo.operations.fine import FineSimulator


def fine_pressures(model, network, history, future, calibration):
    request = Request(network, history, future, model.physics(), calibration)
    fine = FineSimulator(request, request.plans([future], even_steps=False)[0])
    return fine.run(fine.planned)[1:, : len(network.nodes)]


def test_it_goes_on_as_the_simulator_does(model, day):
    network, schedule, states = day
    bar = fine_pressures(model, network, states[:8], schedule[8:], Calibration())
    np.testing.assert_allclose(bar, states[8:].filter(like=".pressure_"), atol=0.001)


def test_it_takes_the_models_friction(model, day):
    network, schedule, _ = day
    links = network.links
    is_pipe = links["kind"] == "pipe"
    smooth = network.replace(links=links.assign(friction_factor=np.where(is_pipe, 0.01, np.nan)))
    rough = smooth.replace(links=links.assign(friction_factor=np.where(is_pipe, 0.012, np.nan)))
    states = gaszoo.simulate(rough, schedule)
    calibration = Calibration(friction=dict.fromkeys(links["id"][is_pipe], 1.2))
    bar = fine_pressures(model, smooth, states[:8], schedule[8:], calibration)
    np.testing.assert_allclose(bar, states[8:].filter(like=".pressure_"), atol=0.001)

"""The rollout on CUDA: in numba's simulator, built for a real GPU, and on one if there is any."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from test_gradients import plant

import gaszoo
from gaszoo.models.surrogate import solve_net
from gaszoo.models.surrogate.correction.dense import Layer, dense, new_rows
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.rolling import roll_on_cores, roll_on_gpu


def window_of(model, steps):
    """Every kind of element, in two cases of which one switches."""
    net, table = plant()
    future = table[6 : 6 + steps]
    futures = [future, future.assign(**{"c4.running": 0, "v1.open": 0, "u1.demand_kg_s": 20})]
    request = Request(net, gaszoo.simulate(net, table[:6]), future, model.net, model.calibration)
    return next(request.batches(request.plans(futures, even_steps=False)))[1]


def assert_equal_to_the_cpu(steps):
    """With the corrector in double precision. In single, the two agree to its rounding."""
    model = gaszoo.load("surrogate-6h")
    for is_exact, tolerance in ((True, 1e-8), (False, 1e-6)):
        batch, _ = model.net.prepare(replace(window_of(model, steps), is_exact=is_exact))
        expected = roll_on_cores(batch)
        errors = np.abs(roll_on_gpu(batch, 0) - expected) / np.maximum(np.abs(expected), 1)
        print(errors.max())
        assert errors.max() < tolerance


def test_in_the_simulator():
    code = "import test_gpu; test_gpu.assert_equal_to_the_cpu(steps=2)"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment, check=True
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_on_a_gpu(model, day, monkeypatch):
    assert_equal_to_the_cpu(steps=6)
    monkeypatch.setattr(solve_net, "FEWEST_CASES_ON_A_GPU", 2)
    net, table, states = day
    found = model.copy().cuda().forecast_many(states[:8], [table[8:20]] * 3, network=net)
    expected = model.forecast(states[:8], table[8:20], network=net)
    np.testing.assert_allclose(found[2].point, expected.point, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("numba_cuda"), reason="it needs the gpu extra")
def test_it_builds_for_a_gpu(model, monkeypatch):
    import numba
    from numba import cuda

    from gaszoo.engine import gpu
    from gaszoo.models.surrogate import gpu_dense, rolling, rollout  # noqa: F401

    device = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: device)
    batch, _ = model.net.prepare(window_of(model, 2))
    rooms = gpu._each(rollout.new_room(batch.shared), lambda array: np.stack([array, array]))
    rooms = gpu._each(rooms, np.asfortranarray)
    arguments = 2, batch.shared, batch.cases, rooms, rolling._new_outcomes(batch)
    source = gpu.cuda_kernel(rollout.roll).py_func
    ptx, _ = cuda.compile_ptx(source, tuple(map(numba.typeof, arguments)), cc=(8, 0))
    assert ".entry" in ptx


@pytest.mark.parametrize("is_rectified", [False, True])
def test_the_gpus_linear_layer_is_the_cpus(is_rectified):
    from gaszoo.models.surrogate.gpu_dense import dense_by_end

    rng = np.random.default_rng(0)
    layer = Layer(rng.normal(size=(3, 5)), rng.normal(size=3))
    inputs, expected, found = (new_rows(rows, 130, np.dtype(float)) for rows in (5, 3, 3))
    inputs[:] = rng.normal(size=inputs.shape)
    dense(layer, inputs, expected, is_rectified)
    dense_by_end(layer, inputs, found, is_rectified)
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


def test_small_batches_and_gradients_stay_on_the_cpu(model, monkeypatch):
    sent = []
    monkeypatch.setattr(solve_net.SolveNet, "gpu", lambda net: 0)
    monkeypatch.setattr(solve_net, "roll_on_gpu", lambda b, _: sent.append(b) or roll_on_cores(b))
    window = window_of(model, 2)
    with torch.no_grad():
        model.net(window)
    monkeypatch.setattr(solve_net, "FEWEST_CASES_ON_A_GPU", 2)
    assert model.copy().requires_grad_().net(window).requires_grad and not sent
    with torch.no_grad():
        model.net(window)
    assert len(sent) == 1

"""Every model with its weights on a CUDA GPU, beside the same model on the CPU."""

import numpy as np
import pandas as pd
import pytest
import torch
from gaszoo.datamodules.load import LoadData
from lightning import Trainer
from test_contract import example

import gaszoo
from gaszoo.models.load.online import OnlineUpdate

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}


def assert_close(found, expected):
    """Torch lets cuDNN round to 10 bits, so this is a share of each column's size."""
    assert found.isna().equals(expected.isna())
    errors = (found - expected).abs().max() / expected.abs().max().clip(lower=1)
    assert errors.max() < 5e-3


@pytest.mark.parametrize("name", gaszoo.list_models())
def test_it_forecasts_saves_and_is_fine_tuned_as_on_the_cpu(name, day, tmp_path):
    _, table, keywords = example(name, day)
    expected = gaszoo.load(name).forecast(table, **keywords).point
    model = gaszoo.load(name).cuda()
    random_state = torch.cuda.get_rng_state()
    assert_close(model.forecast(table, **keywords).point, expected)
    model.save(tmp_path)
    pd.testing.assert_frame_equal(gaszoo.load(tmp_path).forecast(table, **keywords).point, expected)

    tuned, on_the_cpu = (
        gaszoo.finetune(start, table, steps=4, progress=False, **keywords)
        for start in (model, gaszoo.load(name))
    )
    assert_close(*(each.forecast(table, **keywords).point for each in (tuned, on_the_cpu)))
    assert model.device.type == "cuda"
    assert torch.cuda.get_rng_state().equal(random_state)


@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
@pytest.mark.parametrize("name", gaszoo.list_models())
def test_it_scores_as_on_the_cpu_and_trains(name, precision, day):
    data, table, keywords = example(name, day)
    expected = Trainer(accelerator="cpu", **QUIET).test(gaszoo.load(name), data, verbose=False)[0]
    model = gaszoo.load(name).cuda()
    trainer = Trainer(accelerator="gpu", devices=1, precision=precision, max_steps=12, **QUIET)
    scores = trainer.test(model, data, verbose=False)[0]
    for score in (score for score in scores if score.endswith("_mae")):
        assert scores[score] == pytest.approx(expected[score], rel=0.02), score

    trainer.fit(model, data)
    before = gaszoo.load(name).state_dict()
    assert not all(tensor.equal(before[key]) for key, tensor in model.state_dict().items())
    assert all(weights.isfinite().all() for weights in model.parameters())
    assert np.isfinite(model.forecast(table, **keywords).point).any(axis=None)


def test_online_updating_runs_there():
    online = OnlineUpdate(threshold=0.01)
    trainer = Trainer(accelerator="gpu", devices=1, callbacks=[online], **QUIET)
    trainer.test(gaszoo.load("load-40d-paper"), LoadData(view="windows"), verbose=False)
    assert online.updates > 0

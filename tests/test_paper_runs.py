"""The surrogate paper's network and its runs, and the damage that the load paper's r needs."""

import numpy as np
import pytest
import torch
from gaszoo.datamodules.load import LoadData
from gaszoo.datamodules.surrogate import SurrogateData
from lightning import Trainer

import gaszoo
from gaszoo.models.surrogate.paper_net import PaperNet
from gaszoo.papers import side_by_side
from gaszoo.papers.side_by_side import Design, train_side_by_side

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def scenarios():
    data = SurrogateData("demo", scenarios=3, batch_size=34)
    data.setup("fit")
    return data


def test_the_papers_network_reads_only_the_batchs_tensors(scenarios):
    batch = scenarios.batches("val")[0]._replace(arrays=None)
    with torch.no_grad():
        states, loss = gaszoo.load("surrogate-6h-paper").net.states_and_loss(batch)
    errors = (states.pressure_bar / batch.truth.pressure_bar - 1).abs()
    assert errors.median() < 0.02 and 0 < loss < 1
    is_forecast = batch.links[:, :2].any(dim=1)
    assert states.flow_kg_s.isfinite().all(dim=(0, 1, 3)).equal(is_forecast)
    PaperNet(width=4).adapt([batch])


def test_runs_side_by_side_learn_and_validate_as_a_trainer_does(scenarios, tmp_path):
    designs = {tmp_path / "a": Design("full", 2, 1), tmp_path / "b": Design("lstm", 2, 1)}
    train_side_by_side(designs, scenarios, batch_size=8, most_epochs=2)
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    for folder, design in designs.items():
        model = gaszoo.load(folder)
        loss = trainer.validate(model, scenarios, verbose=False)[0]["val/loss"]
        assert model.card["scores"]["val/loss"] == pytest.approx(loss, rel=2e-3)
        assert not model.card["stopped_improving"]
        start = side_by_side._new_net(design, model.net)
        assert loss < start.states_and_loss(scenarios.batches("val")[0])[1]


def test_a_run_cuts_its_rate_twice_and_then_stops():
    run = side_by_side._Run(PaperNet(width=4), Design("full", 2, 1), 1)
    rates = []
    while not run.has_stopped:
        # Each is a best, but too small a gain to count.
        assert run.note(1 - 1e-4 * len(rates))
        rates.append(run.rate.item())
    np.testing.assert_allclose(rates[:-1], 0.006 * 0.3 ** (np.arange(12) // 4), rtol=1e-6)


def test_damaged_days_are_repaired_and_r_sets_how_many_are_trained_on():
    def targets(split, **settings):
        data = LoadData(view="windows", days=400, **settings)
        data.setup("fit")
        batches = data.batches(split)
        return torch.cat([batches[number].target for number in range(len(batches))])

    sound = targets("train")
    few, every = (targets("train", damaged_share=0.2, sampling_factor=r) for r in (0.1, 1.0))
    assert 0.12 < few.isnan().float().mean() < 0.24 and not every.isnan().any()
    assert (every / sound - 1).abs().nanmean() < 0.04
    assert targets("val", damaged_share=0.2).nan_to_num().equal(targets("val").nan_to_num())

"""What every registered model does alike, in a user's own Trainer and in every recipe."""

import json
from importlib.util import find_spec

import pandas as pd
import pytest
import torch
from gaszoo.datamodules.calorific import CalorificData, paper_record
from gaszoo.datamodules.demand import DemandData
from gaszoo.datamodules.load import LoadData
from gaszoo.datamodules.surrogate import SurrogateData
from lightning import Trainer

import gaszoo
from gaszoo.cli.main import main
from gaszoo.cli.trainer import recipes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# By task, small data for any of its recipes.
TINY = {
    "surrogate": {"networks": 3, "scenarios": 3, "batch_size": 12},
    "calorific": {"networks": 3, "hours": 400},
    "demand": {"days": 60, "samples": 200, "regions": 0},
    "load": {"days": 200, "samples": 100, "regions": 0},
}


def tiny(recipe):
    data = [f"--data.{name}={value}" for name, value in TINY[recipe.split("-")[0]].items()]
    return [
        f"--config={recipe}",
        *data,
        "--trainer.enable_progress_bar=false",
        "--trainer.max_steps=2",
    ]


def example(name, day):
    """A DataModule, a table and the keywords of `forecast`."""
    task, is_paper = name.split("-")[0], name.endswith("paper")
    if task == "surrogate":
        return SurrogateData("demo", **TINY[task]), day[2], {"network": day[0]}
    if task == "calorific":
        network, table, _ = paper_record(400, 0)
        return (
            CalorificData(view="table" if is_paper else "transport", origins=8, **TINY[task]),
            table[:200],
            {"network": network},
        )
    view = "windows" if is_paper else "evidence"
    if task == "demand":
        return DemandData(view=view, **TINY[task]), gaszoo.demand_case(27, 12).schedule, {}
    return LoadData(view=view, **TINY[task]), gaszoo.city_load(300), {"country": "CN"}


@pytest.mark.parametrize("name", gaszoo.list_models())
def test_fit_test_predict_save_load_forecast_and_finetune(name, day, tmp_path):
    model, (data, table, keywords) = gaszoo.load(name), example(name, day)
    assert not model.training and model.card["recipe"] == name
    assert (
        sum(file.stat().st_size for file in (gaszoo.zoo.registry.WEIGHTS_FOLDER / name).iterdir())
        < 3e6
    )
    before = model.forecast(table, **keywords)
    tuned = gaszoo.finetune(model, table, steps=4, progress=False, **keywords)
    pd.testing.assert_frame_equal(model.forecast(table, **keywords).point, before.point)
    assert (
        tuned.report.scores["after"] <= 1.2 * tuned.report.scores["before"]
    ).any() and before.plot().axes

    trainer = Trainer(
        max_steps=2, logger=False, enable_progress_bar=False, default_root_dir=tmp_path
    )
    trainer.fit(tuned.train(), data)
    assert torch.tensor(list(trainer.test(tuned, data, verbose=False)[0].values())).isfinite().all()
    assert len(trainer.predict(tuned, data)) == len(data.predict_dataloader())
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    tuned.eval().save(tmp_path / "model")
    for source in ("model", "last.ckpt"):
        again = gaszoo.load(tmp_path / source).forecast(table, **keywords)
        pd.testing.assert_frame_equal(again.point, tuned.forecast(table, **keywords).point)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("recipe", recipes())
def test_every_recipe_steps_in_mixed_precision(recipe, precision, tmp_path):
    if precision == "16-mixed" and not torch.cuda.is_available():
        pytest.skip("16-mixed needs a GPU")
    if recipe == "load-tft" and not find_spec("pytorch_forecasting"):
        pytest.skip("the tft extra is not installed")
    options = [
        f"--trainer.precision={precision}",
        f"--trainer.default_root_dir={tmp_path}",
        "--trainer.limit_val_batches=1",
    ]
    options += ["--trainer.accumulate_grad_batches=1", "--trainer.num_sanity_val_steps=0"]
    options += ["--data.steps=2", "--data.batch_size=1", "--model.net.width=16"] * recipe.endswith(
        "full"
    )
    # In one epoch, or the best model may be that of the first step.
    options += ["--data.batch_size=8"] * (recipe == "calorific-15h")
    main(["fit", *tiny(recipe), *options])
    model = gaszoo.load(tmp_path / "version_0" / "model")
    assert model.card["steps"] == 2 and all(
        weights.isfinite().all() for weights in model.parameters()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in gaszoo.list_models() if not name.endswith("paper")]
)
def test_wandb_gets_settings_plots_tables_and_the_model_offline(name, tmp_path, monkeypatch):
    import wandb

    monkeypatch.chdir(tmp_path)
    for variable in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    main(
        [
            "fit",
            *tiny(name),
            "--wandb",
            "--trainer.val_check_interval=1",
            "--trainer.limit_val_batches=1",
        ]
    )
    assert wandb.run.config["model"]["class_path"].startswith("gaszoo.models")
    wandb.finish()
    (run,) = tmp_path.glob("runs/*/wandb/offline-run-*")
    assert list(run.glob("files/media/images/rollout/*.png"))
    assert "val/loss" in json.dumps(
        json.loads(next(run.glob("files/media/table/errors*")).read_text())
    )
    assert b".safetensors" in next(run.glob("*.wandb")).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("paper", ["calorific", "demand", "load"])
def test_a_papers_tables_are_rebuilt(paper, tmp_path):
    main(["reproduce", paper, "--size", "tiny", "--output", str(tmp_path)])
    tables = "".join(path.read_text() for path in tmp_path.glob("table-*.csv"))
    assert "last value held" in tables or "seasonal naive" in tables

"""Lightning's habits: checkpoints, resuming, predicting, precision, limits and flags."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from gaszoo.datamodules.surrogate import SurrogateData
from lightning import Callback, Trainer
from test_contract import example, tiny

import gaszoo
from gaszoo.cli.main import main
from gaszoo.cli.trainer import ZooCLI, recipes
from gaszoo.models.surrogate.paper_net import PaperNet
from gaszoo.training.callbacks import SaveModel
from gaszoo.training.schedule import OneCycle
from gaszoo.training.weights_and_biases import wandb_logger

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
# The quickest recipe to run, whose network takes its sizes from the data.
QUICK = [*tiny("demand-72h-paper"), "--data.users=14", "--data.batch_size=200"]
QUICK += ["--model.net.width=4", "--trainer.max_steps=-1", "--trainer.default_root_dir=runs"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Rates(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, *_):
        self.seen.append(trainer.optimizers[0].param_groups[0]["lr"])


def rates_of(*arguments):
    cli = ZooCLI(["fit", *QUICK, "--trainer.callbacks=[test_lightning.Rates]", *arguments])
    return np.array(cli.trainer.callbacks[0].seen)


def same_weights(one, other):
    return all(tensor.equal(other.state_dict()[name]) for name, tensor in one.state_dict().items())


def test_a_short_run_leaves_a_checkpoint_that_lightning_opens_and_tests():
    main(["fit", *QUICK, "--trainer.max_steps=2"])
    saved, checkpoint = (
        gaszoo.load("runs/version_0/model"),
        "runs/version_0/checkpoints/latest.ckpt",
    )
    opened = type(saved).load_from_checkpoint(checkpoint, learning_rate=0.5)
    assert same_weights(opened, saved) and opened.learning_rate == 0.5
    main(["test", *QUICK, f"--ckpt_path={checkpoint}"])
    main(["test", *QUICK, "--weights=runs/version_0/model"])
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"runs/version_{number}/errors_by_lead.csv") for number in (1, 2))
    )
    with pytest.raises(gaszoo.InputError, match="demand task, not surrogate"):
        type(gaszoo.load("surrogate-6h")).load_from_checkpoint(checkpoint)


def test_resuming_keeps_the_best_model_and_takes_more_epochs():
    main(["fit", *QUICK, "--trainer.max_epochs=12"])
    best = gaszoo.load("runs/version_0/model")
    # Nothing is left to do.
    main(["fit", *QUICK, "--trainer.max_epochs=12", "--resume"])
    assert same_weights(gaszoo.load("runs/version_1/model"), best)
    # A rate that ruins the model.
    rates = rates_of("--trainer.max_epochs=14", "--resume", "--model.learning_rate=1e4")
    assert len(rates) == 2 * 5 and rates.max() > 1
    assert same_weights(gaszoo.load("runs/version_2/model"), best)
    assert torch.load("runs/version_2/checkpoints/latest.ckpt")["global_step"] == 14 * 5


def test_a_resumed_run_can_improve_on_its_best():
    main(["fit", *QUICK, "--trainer.max_epochs=1"])
    main(["fit", *QUICK, "--trainer.max_epochs=3", "--resume"])
    first, second = (gaszoo.load(f"runs/version_{number}/model").card for number in (0, 1))
    assert second["steps"] > first["steps"]
    assert second["scores"]["val/loss"] < first["scores"]["val/loss"]


@pytest.mark.parametrize("steps", [50, 333])
def test_the_rate_follows_torchs_one_cycle_and_resumes_from_it(steps):
    ours, theirs = (torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1) for _ in range(2))
    schedules = (
        OneCycle(ours, SimpleNamespace(estimated_stepping_batches=steps)),
        torch.optim.lr_scheduler.OneCycleLR(theirs, 0.1, total_steps=steps, pct_start=0.05),
    )
    for _ in range(steps - 1):
        schedules[0].load_state_dict(schedules[1].state_dict())
        for schedule in schedules:
            schedule.step()
        assert schedules[0].get_last_lr() == pytest.approx(schedules[1].get_last_lr())


def test_a_run_that_only_time_limits_completes_its_cycle(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(
        "lightning.pytorch.callbacks.timer.time", SimpleNamespace(monotonic=lambda: next(ticks))
    )
    rates = rates_of("--trainer.max_epochs=-1", "--trainer.max_time=00:00:01:40")
    assert rates.max() == pytest.approx(0.002, rel=0.05) and rates[-1] < 0.05 * rates.max()
    assert gaszoo.load("runs/version_0/model").card["steps"] > 0


def test_an_optimizer_and_a_scheduler_can_be_chosen():
    chosen = ["--optimizer=SGD", "--optimizer.lr=0.1", "--trainer.max_epochs=2"]
    rates = rates_of(*chosen, "--lr_scheduler=ExponentialLR", "--lr_scheduler.gamma=0.5")
    assert rates == pytest.approx([0.1] * 5 + [0.05] * 5)
    config = yaml.safe_load(Path("runs/version_0/config.yaml").read_text())
    assert config["optimizer"]["class_path"].endswith("SGD")


@pytest.mark.parametrize("precision", ["64-true", "bf16-true"])
@pytest.mark.parametrize("name", gaszoo.list_models())
def test_true_precisions_train_and_score_as_single_does(name, precision, day):
    model, (data, table, keywords) = gaszoo.load(name), example(name, day)
    limits = {"max_steps": 1, "limit_val_batches": 1, "enable_checkpointing": False} | QUIET
    single = Trainer(**limits).validate(model, data, verbose=False)[0]
    trainer = Trainer(precision=precision, **limits)
    scores = trainer.validate(model, data, verbose=False)[0]
    for score in (score for score in scores if score.endswith("_mae")):
        # Rounded readings would show first in the baseline, which no network touches.
        is_baseline = model.baseline_name in score
        assert scores[score] == pytest.approx(single[score], rel=1e-6 if is_baseline else 0.1)
    trainer.fit(model, data)
    model.save("model")
    forecasts = (m.forecast(table, **keywords).point for m in (model, gaszoo.load("model")))
    pd.testing.assert_frame_equal(*forecasts, check_dtype=False, rtol=0.05, atol=0.05)


def test_predict_writes_every_state_by_name(model):
    main(["predict", *tiny("surrogate-6h"), "--data.network=demo"])
    table = pd.read_parquet("runs/surrogate-6h/version_0/predictions.parquet")
    data = SurrogateData("demo", scenarios=3)
    data.setup("test")
    network, _, states = data.kept["test"][0]
    assert table["case"].nunique() == len(states) - 15
    case = table[table["case"] == "scenario 0, from row 4"]
    wide = case.pivot(index="lead_steps", columns="series", values="prediction")
    pressures = wide[[f"{node}.pressure_bar" for node in network.node["id"]]]
    np.testing.assert_allclose(pressures, states[4:16, : len(network.node)], rtol=0.01)
    assert (wide.filter(like="delivered") > 0).all(axis=None)


@pytest.mark.parametrize("name", ["demand-72h", "demand-72h-paper", "load-40d", "load-40d-paper"])
def test_predict_writes_demand_by_time_and_in_its_own_unit(name):
    main(["predict", *tiny(name), "--trainer.default_root_dir=runs"])
    table = pd.read_parquet("runs/version_0/predictions.parquet")
    first = table[table["lead_steps"] == 1]
    truth = gaszoo.demand_case(27, 60).schedule if "demand" in name else gaszoo.city_load(400)
    truth = truth.set_axis(truth.index.tz_localize(None)).stack()
    measured = truth.reindex(
        pd.MultiIndex.from_arrays([pd.to_datetime(first["case"]), first["series"]])
    )
    errors = (first["prediction"] / measured.to_numpy() - 1).abs()
    assert errors.count() > 5 and errors.median() < 0.15


def test_a_trial_run_builds_little_and_leaves_the_data_whole(model):
    data = SurrogateData("demo", scenarios=2000)
    sizes = []

    class Sizes(Callback):
        def on_fit_start(self, *_):
            sizes.append(sum(map(len, data.kept.values())))

    Trainer(fast_dev_run=True, callbacks=[Sizes(), SaveModel()], **QUIET).fit(model.copy(), data)
    assert sizes[0] <= 20 and not data.kept and data.needed(2000) == 2000
    assert gaszoo.load("fast_dev_run/model").card["steps"] == 1


def test_fit_does_not_replace_the_model_that_it_starts_from():
    gaszoo.load("demand-72h-paper").save("runs/model")
    with pytest.raises(SystemExit, match="overwrite the input"):
        main(["fit", *QUICK, "--trainer.logger=false", "--weights=runs/model"])


def test_a_loaded_model_trains_with_dropout_and_then_forecasts_without(day):
    model, (data, _, _) = gaszoo.load("demand-72h-paper"), example("demand-72h-paper", day)
    modes = []
    model.net.head.register_forward_hook(lambda head, *_: modes.append(head.training))
    Trainer(max_steps=1, limit_val_batches=0, enable_checkpointing=False, **QUIET).fit(model, data)
    assert modes == [True] and not model.training


def test_apples_gpu_is_passed_over(monkeypatch):
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda: True)
    cli = ZooCLI(["fit", *QUICK, "--trainer.max_steps=1"])
    assert cli.trainer.strategy.root_device.type == "cpu"


@pytest.mark.parametrize("logged_in", [False, True])
def test_wandb_is_online_only_after_a_login(logged_in, tmp_path, monkeypatch):
    settings = SimpleNamespace(api_key=None, identity_token_file=None, base_url="http://localhost")
    monkeypatch.setattr("wandb.setup", lambda: SimpleNamespace(settings=settings))
    monkeypatch.setattr("gaszoo.training.weights_and_biases.WandbLogger", dict)
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    host = "localhost" if logged_in else "elsewhere.invalid"
    (tmp_path / "netrc").write_text(f"machine {host}\n  login user\n  password made-up\n")
    assert wandb_logger("runs")["offline"] is not logged_in


@pytest.mark.parametrize("name", gaszoo.list_models())
def test_an_untrained_model_has_the_architecture_and_nothing_learned(name, day):
    trained, fresh = gaszoo.load(name), gaszoo.load(name, pretrained=False)
    assert type(fresh.net) is type(trained.net) and not fresh.card
    assert not any(fresh.fitted().get(part) for part in ("intervals", "volumes"))
    weights = trained.state_dict()
    assert not any(p.any() and p.equal(weights[key]) for key, p in fresh.named_parameters())
    data, table, keywords = example(name, day)
    Trainer(max_steps=1, limit_val_batches=1, enable_checkpointing=False, **QUIET).fit(fresh, data)
    fresh.save("model")
    assert gaszoo.load("model").forecast(table, **keywords).point.notna().any(axis=None)


def test_the_full_size_surrogate_has_the_papers_parameters():
    recipe = yaml.safe_load(recipes()["surrogate-6h-paper-full"].read_text())
    net = PaperNet(**recipe["model"]["init_args"]["net"]["init_args"])
    assert round(sum(p.numel() for p in net.parameters()) / 1e6, 1) == 4.2

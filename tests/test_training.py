"""Metrics, saved models, and `gaszoo fit` and `test`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import gaszoo
from gaszoo.cli.main import main
from gaszoo.training.metrics import score_set

TINY = ["--config", "surrogate-6h", "--data.networks", "4", "--data.scenarios", "4"]
TINY += ["--trainer.enable_progress_bar", "false"]


def test_scores_match_numpy_across_batches():
    rng = np.random.default_rng(0)
    target = rng.normal(0, 20, 20_000)
    prediction = target + rng.standard_t(3, len(target))
    scores = score_set(1.0, "")
    for part in np.split(np.arange(len(target)), 4):
        scores.update(torch.tensor(prediction[part]), torch.tensor(target[part]))
    error = np.abs(prediction - target)
    percent = 100 * error / np.maximum(np.abs(target), 1)
    expected = {
        "mae": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "r2": 1 - (error**2).mean() / target.var(),
        "mape_pct": percent.mean(),
        "median_pct": np.median(percent),
        "p95_pct": np.percentile(percent, 95),
        "p99_pct": np.percentile(percent, 99),
    }
    assert {k: v.item() for k, v in scores.compute().items()} == pytest.approx(expected, rel=5e-3)


def test_a_saved_model_forecasts_the_same(model, day, tmp_path):
    network, _, states = day
    model.save(tmp_path)
    again = gaszoo.load(tmp_path)
    assert not again.training and again.card == model.card
    pd.testing.assert_frame_equal(
        *(m.forecast(states[:9], network=network).point for m in (model, again))
    )


def test_saving_again_replaces_only_our_files(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model.save(tmp_path)
    other = gaszoo.load(tmp_path)
    other.net.corrector.decode.bias.data += 1
    other.save(tmp_path)
    assert len(list(tmp_path.iterdir())) == 3
    assert gaszoo.load(tmp_path).net.corrector.decode.bias.equal(other.net.corrector.decode.bias)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "newer gaszoo"),
        ({"sha256": "0" * 64}, "checksum"),
        ({"task": "os.system"}, "unknown"),
        ({"architecture_settings": {"width": 4}}, "does not fit"),
    ],
)
def test_damaged_models_are_refused(model, tmp_path, change, message):
    model.save(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.load(tmp_path)


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(gaszoo.InputError, match="Did you mean 'surrogate-6h'"):
        gaszoo.load("surrogate6h")


def last_metrics(run):
    return pd.read_csv(run / "metrics.csv").ffill().iloc[-1]


def test_fit_learns_and_leaves_a_model_that_test_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = tmp_path / "runs" / "surrogate-6h"
    for steps in ("1", "100"):
        main(["fit", *TINY, "--trainer.max_steps", steps, "--trainer.max_epochs", "20"])
    untrained, trained = (runs / f"version_{number}" / "model" for number in (0, 1))
    assert gaszoo.load(trained).card["training_data"]["kind"] == "simulated"
    for weights in (["--weights", str(untrained)], ["--weights", str(trained)], []):
        main(["test", *TINY, *weights])
    before, after, shipped = (last_metrics(runs / f"version_{number}") for number in (2, 3, 4))
    name = "test/pressure_median_pct"
    assert (
        shipped[name]
        < after[name]
        < before[name] / 1.5
        < before["test/last_value_pressure_median_pct"]
    )
    by_lead = pd.read_csv(runs / "version_4" / "errors_by_lead.csv")
    assert len(by_lead) == 2 * 2 * 12


def test_fit_on_a_users_network_from_shipped_weights(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network, typical = gaszoo.demo_case()
    gaszoo.write_network(network, "mine")
    gaszoo.write_table(typical, "typical.csv")
    own = ["--data.network", "mine", "--data.schedule", "typical.csv", "--weights", "surrogate-6h"]
    main(["fit", *TINY, *own, "--trainer.max_steps", "2", "--trainer.precision", "bf16-mixed"])
    tuned = gaszoo.load("runs/surrogate-6h/version_0/model")
    moved = (tuned.net.corrector.decode.weight - model.net.corrector.decode.weight).abs().max()
    assert 0 < moved < 0.05 and tuned.card["started_from"] == "surrogate-6h"
    for command in ("validate", "predict"):
        main([command, *TINY, *own, "--trainer.limit_predict_batches", "1"])

"""The calorific models, their fine-tuning, and the metering desk."""

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe, schedule
from gaszoo.datamodules.calorific import most_variable, paper_record, with_noise

import gaszoo
from gaszoo.cli.main import main
from gaszoo.scenarios.arima import wander

CV = "calorific_value_mj_m3"


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("calorific-15h")


@pytest.fixture(scope="module")
def record():
    return paper_record(900, 77)


def line(km=400, rows=300):
    """A line whose gas takes about 17 h to cross 400 km, and its states."""
    net, rng = network(pipe("p", "s", "u", km, 900)), np.random.default_rng(0)
    commands = {
        "s.set_pressure_bar": 80,
        "u.demand_kg_s": 170 + 15 * wander(rng, (rows,), 10, 2),
        f"s.set_{CV}": 39 + 0.4 * wander(rng, (rows,), 8, 2),
    }
    commands = schedule(commands, minutes=60)
    return net, commands.join(gaszoo.simulate(net, commands)[f"u.{CV}"])


def mape(model, net, seen, true, name, origins, known="^$"):
    """By lead: ours, and the last value's."""
    ours, held = [], []
    for row in origins:
        future = true[row : row + 15]
        point = model.forecast(seen[:row], future.filter(regex=known), network=net).point
        ours.append((point[name] / future[name]).to_numpy())
        held.append((true[name].iloc[row - 1] / future[name]).to_numpy())
    return [100 * np.abs(np.array(ratio) - 1).mean(axis=0) for ratio in (ours, held)]


def test_the_papers_network_which_it_never_saw(model, record):
    """A few reversals of flow make most of this user's error, so it takes many forecasts."""
    ours, held = mape(model, *record, most_variable(record.true), range(400, 880, 3))
    assert (ours[[1, 4, 14]] < 0.6 * held[[1, 4, 14]]).all()


def test_a_known_future_is_used(model, record):
    case = model, *record, most_variable(record.true), range(400, 880, 37)
    assert (
        mape(*case, known=r"demand|supply_|^(?:supply.|lng|storage).cal")[0].mean()
        < mape(*case)[0].mean() / 3
    )


def test_noise_is_averaged_out(model, record):
    noisy = with_noise(record.seen, 0.025, np.random.default_rng(0))
    ours, _ = mape(model, record.network, noisy, record.true, "user24." + CV, range(400, 880, 23))
    assert ours[1] < 0.5


def test_intervals_cover_and_shares_sum_to_one(model, record):
    inside = []
    for row in range(400, 880, 13):
        forecast = model.forecast(record.seen[:row], network=record.network)
        low, high = forecast.interval(0.9)
        truth = record.true.loc[low.index, low.columns]
        inside.append((low <= truth) & (truth <= high))
    assert 0.83 < np.mean(inside) < 0.97
    np.testing.assert_allclose(forecast.shares.filter(like="user14.").sum(axis=1), 1)
    assert (forecast.shares["user3.share_of_supply1"] > 0.999).all()


def test_finetuning_finds_the_true_volume(model, tmp_path):
    _, table = line(km=400)
    wrong = network(pipe("p", "s", "u", 280, 900, friction_factor=0.01 / 0.7))
    tuned = gaszoo.finetune(model, table[:240], network=wrong, steps=20, progress=False)
    tuned.save(tmp_path)
    assert gaszoo.load(tmp_path).calibration.volume["p"] == pytest.approx(1 / 0.7, rel=0.02)
    assert not model.calibration.volume
    ours, held = mape(tuned, wrong, table, table, f"u.{CV}", range(240, 285, 4))
    assert 6 * ours[9] < held[9]


def test_a_short_history_says_what_it_assumed(model):
    net, table = line(rows=6)
    with pytest.warns(UserWarning, match="shorter than the transit time to u; gas older"):
        assert model.forecast(table, network=net).point.notna().all(axis=None)
    with pytest.raises(gaszoo.InputError, match="no column gives gas quality"):
        model.forecast(table.iloc[:, :2], network=net)


def test_the_unit_comes_back(model):
    net, table = line(rows=80)
    kwh = table.rename(columns=lambda name: name.replace("mj_m3", "kwh_m3"))
    kwh.iloc[:, 2:] /= 3.6
    np.testing.assert_allclose(
        *(model.forecast(t, network=net).point * k for t, k in ((kwh, 3.6), (table, 1)))
    )


def test_metering_a_front_across_a_clock_change(model):
    net = network(pipe("p", "s", "u", 400, 900))
    commands = {
        "s.set_pressure_bar": 80,
        "u.demand_sm3_h": 8e5,
        f"s.set_{CV}": [39] * 90 + [36] * 30,
    }
    table = schedule(commands, minutes=60)
    table.index = pd.date_range("2026-03-27 05:00", periods=len(table), freq="h", tz="UTC")
    found = gaszoo.metering(model, table[:100], network=net, low=37.5, timezone="Europe/Paris")
    assert found.gas_days["hours"].round(6).tolist()[:3] == [24, 23, 24]
    np.testing.assert_allclose(
        found.gas_days["energy_mwh"], found.gas_days["hours"] * 8e5 * 39 / 3600, rtol=1e-3
    )
    arrival = (gaszoo.simulate(net, table)[f"u.{CV}"] < 37.5).idxmax()
    assert abs(found.off_spec["time"].item() - arrival) <= pd.Timedelta("1h")


def test_the_command_line(record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(record.network, "net")
    gaszoo.write_table(record.seen[:100], "h.csv")
    main(
        [
            "meter",
            "calorific-15h",
            "--network",
            "net",
            "--history",
            "h.csv",
            "--high",
            "39.5",
            "--output",
            "desk",
        ]
    )
    assert len(pd.read_csv("desk/shares.csv")) == 31 and len(pd.read_csv("desk/off-spec.csv")) > 3


def test_the_papers_model_on_its_case_and_on_a_users_table(record, tmp_path):
    paper, name = gaszoo.load("calorific-15h-paper"), most_variable(record.true)
    ours, held = mape(paper, None, *record[1:], name, range(100, 880, 11))
    assert ours[4:].mean() < held[4:].mean()
    table = line(rows=1200)[1].set_axis(["bar", "flow", "inlet", "outlet"], axis=1)
    with pytest.raises(gaszoo.InputError, match="finetune"):
        paper.forecast(table)
    gaszoo.finetune(paper, table, target="outlet", steps=100, progress=False).save(tmp_path)
    ours, held = mape(gaszoo.load(tmp_path), None, table, table, "outlet", range(1000, 1180, 9))
    assert ours[4:].mean() < held[4:].mean()


def test_the_measured_line(model, data):
    net = gaszoo.read_network(data / "measured" / "network")
    scada, name = gaszoo.read_table(data / "measured" / "scada.csv"), f"outlet.{CV}"
    tuned, ours, held = (
        gaszoo.finetune(model, scada[: 4 * 288], network=net, progress=False),
        [],
        [],
    )
    for row in range(4 * 288, len(scada) - 180, 12):
        truth = scada[name].iloc[row + 179]
        ours.append(tuned.forecast(scada[:row], network=net).point[name].iloc[-1] - truth)
        held.append(scada[name].iloc[row - 1] - truth)
    assert 3 * np.mean(np.abs(ours)) < np.mean(np.abs(held))


def test_an_unmetered_user_takes_the_rest_of_the_supply(model):
    net = network(pipe("p", "s", "u1", 300, 900), pipe("q", "u1", "u2", 20, 500))
    quality = 39 + 0.4 * wander(np.random.default_rng(0), (200,), 8, 2)
    commands = {"s.set_pressure_bar": 80, "u1.demand_kg_s": 150, "u2.demand_kg_s": 20}
    commands = schedule(commands | {f"s.set_{CV}": quality}, minutes=60)
    true = gaszoo.simulate(net, commands)
    seen = commands.drop(columns="u1.demand_kg_s").join(true["s.injection_kg_s"])[:180]
    with pytest.warns(UserWarning, match="u1; they share the rest of the supply"):
        point = model.forecast(seen, network=net).point
    pd.testing.assert_frame_equal(
        point, model.forecast(commands[:180], network=net).point, atol=2e-3
    )

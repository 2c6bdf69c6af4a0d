"""The daily load models, the paper's repair, selection and updating, and explanations."""

import numpy as np
import pandas as pd
import pytest
from gaszoo.datamodules.load import LoadData
from lightning import Trainer

import gaszoo
from gaszoo.cli.main import main
from gaszoo.models.demand.panel import DAILY, Reading
from gaszoo.models.demand.reading import read_panel
from gaszoo.models.load.features import paper_features
from gaszoo.models.load.online import OnlineUpdate
from gaszoo.models.load.repair import repair
from gaszoo.models.load.selection import select_features

LOAD = "city.demand_gwh"


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("load-40d")


@pytest.fixture(scope="module")
def city():
    return gaszoo.city_load(1400, seed=5)


def known_law(days=1000):
    """100, 20 less at weekends, 5 more per degree below 15, and 3 more per unit of wind."""
    rng, index = (
        np.random.default_rng(0),
        pd.date_range(end="2026-02-15", periods=days, name="time"),
    )
    celsius = 11 - 9 * np.cos(2 * np.pi * (index.day_of_year - 20) / 365) + rng.normal(0, 3, days)
    table = pd.DataFrame({"temperature_c": celsius, "wind_m_s": rng.gamma(4, 1, days)}, index)
    load = (
        100 - 20 * (index.day_of_week > 4) + 5 * np.maximum(15 - celsius, 0) + 3 * table["wind_m_s"]
    )
    return table.assign(**{LOAD: load + rng.normal(0, 1, days)})


def test_a_new_city_with_and_without_weather(model, city):
    for weather, gain in ((True, 2), (False, 1.2)):
        scores = gaszoo.backtest(model, city, country="CN", weather=weather)
        assert gain * scores["wape_pct"]["model"] < scores["wape_pct"]["seasonal naive"]
        assert 80 < scores["coverage_90_pct"]["model"] < 98


def test_intervals_widen_where_the_weather_forecast_ends(model):
    table = known_law()
    future = table[-40:].drop(columns=LOAD)
    future.iloc[14:] = np.nan
    low, high = model.forecast(table[:-40], future, weather="observed").interval()
    assert (high - low)[20:].min().item() > 2 * (high - low)[:14].max().item()


def test_an_extra_column_is_used_when_it_helps(model):
    table = known_law()
    errors = [
        (model.forecast(table[:-40], table[-40:][columns]).point[LOAD] - table[LOAD][-40:])
        .abs()
        .mean()
        for columns in (["temperature_c", "wind_m_s"], ["temperature_c"])
    ]
    assert errors[0] < 0.75 * errors[1]


def test_gas_days_of_23_and_25_hours():
    times = pd.date_range("2026-03-01 05:00", "2026-11-05 04:00", freq="h", tz="UTC")
    table = pd.DataFrame({"a.demand_kwh": 1.0, "b.demand_mw": 2.0}, times)
    _, asked, _ = read_panel(table, None, DAILY, Reading(timezone="Europe/Berlin"))
    days = asked.history["a.demand_kwh"]
    assert days[days != 24].to_dict() == {
        pd.Timestamp("2026-03-28"): 23,
        pd.Timestamp("2026-10-24"): 25,
    }
    assert (asked.history["b.demand_mw"] == 2).all() and asked.index[0] == pd.Timestamp(
        "2026-11-05"
    )


def test_the_papers_features(city):
    table = city.assign(school=1.0, temperature_forecast_c=city["temperature_c"] - 4)
    table.loc["2025-01-10":"2025-01-14", "temperature_c"] = [9, 4, 3, 2, 8]
    panel, *_ = read_panel(table, None, DAILY, Reading("CN"), "all drivers")
    values, names = paper_features(panel)
    features = pd.DataFrame(values[:, 0], panel.calendar.index, names)
    assert features["L3:cumulative_cold"]["2025-01-10":"2025-01-14"].tolist() == [0, 1, 2, 3, 0]
    assert features["L2:festival"]["2025-01-27":"2025-02-05"].tolist() == [0] + [1] * 8 + [0]
    assert (
        features["L1:holiday"]["2025-01-27"]
        == features["L2:week_before_festival"]["2025-01-21"]
        == 1
    )
    assert features["L3:forecast_error"]["2025-06-01"] == pytest.approx(4) and "L2:school" in names


def test_repair_mends_faults_and_spares_a_cold_snap():
    table = known_law()
    load, celsius = table[LOAD].to_numpy(copy=True), table["temperature_c"].to_numpy(copy=True)
    load[600:603] += 5 * (celsius[600:603] + 15)
    celsius[600:603], true = -15, load.copy()
    load[[100, 300, 500, 700]] = 0, 2000, np.nan, 0.5 * load[700]
    found = repair(
        pd.Series(load, name="a"),
        np.column_stack([celsius, table.index.day_of_week > 4, table["wind_m_s"]]),
        0.5,
    )
    assert (
        found.changes.index.tolist() == [100, 300, 500, 700] and np.isnan(found.target).sum() == 2
    )
    np.testing.assert_allclose(found.load, true, rtol=0.2)


def test_selection_keeps_causes_and_drops_noise():
    features = np.random.default_rng(0).normal(size=(1500, 8))
    names = tuple(f"L{1 + n // 2}:x{n}" for n in range(8))
    load = features[:, 0] + features[:, 5] ** 2 + 0.3 * np.random.default_rng(1).normal(size=1500)
    chosen = select_features(features, names, np.zeros(1500), load)
    assert {"L1:x0", "L3:x5"} <= set(chosen) and len(chosen) <= 4


def test_the_papers_model_and_its_online_update():
    paper, online = gaszoo.load("load-40d-paper"), OnlineUpdate(threshold=0.1)
    scores = gaszoo.backtest(paper, gaszoo.city_load(2916), country="CN")
    assert scores["wape_pct"]["model"] < scores["wape_pct"]["seasonal naive"] and paper.net.features
    before = {name: tensor.clone() for name, tensor in paper.state_dict().items()}
    Trainer(logger=False, callbacks=[online], enable_progress_bar=False).test(
        paper, LoadData(view="windows"), verbose=False
    )
    changed = {
        name.split(".")[1]
        for name, tensor in paper.state_dict().items()
        if not tensor.equal(before[name])
    }
    assert online.updates > 0 and changed == {"increment_head"}


def test_effects_sum_to_the_forecast_and_match_the_law(model):
    table = known_law()
    history, future = table[:-40], table[-40:].drop(columns=LOAD)
    effects = gaszoo.explain(model, history, future).effects.loc[LOAD]
    point = model.forecast(history, future).point[LOAD]
    np.testing.assert_allclose(effects.drop(columns="forecast").sum(axis=1), point, rtol=1e-5)
    assert effects["weekday"][future.index.day_of_week > 4].mean() == pytest.approx(-20, abs=4)
    assert np.polyfit(future["temperature_c"], effects["temperature"], 1)[0] == pytest.approx(
        -5, abs=1
    )
    assert (
        effects["holidays"].abs().max() < 1e-6
        and effects["wind_m_s"].corr(future["wind_m_s"]) > 0.9
    )


@pytest.mark.parametrize("name", ["load-40d", "load-40d-paper"])
def test_explain_from_the_command_line(city, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_table(city[:-40], "h.csv")
    gaszoo.write_table(city[-40:][["temperature_c"]], "f.csv")
    main(f"explain {name} --history h.csv --future f.csv --country CN --output why".split())
    effects = pd.read_csv("why/effects.csv").select_dtypes("number")
    np.testing.assert_allclose(effects.iloc[:, :-1].sum(axis=1), effects["forecast"], rtol=1e-5)
    assert (
        (tmp_path / "why/waterfall.png").stat().st_size
        > 10_000
        < (tmp_path / "why/summary.png").stat().st_size
    )


def test_mistakes(model, city):
    for history, message in (
        (pd.concat([city, city[-1:]]), "2025-12-31.* appears twice"),
        (pd.concat([city, city[-1:].shift(freq="6h")]), "2025-12-31 appears twice"),
        (city[:9], "too short: 9 days"),
        (city.assign(temperature_c=city["temperature_c"] * 1.8 + 32), "Fahrenheit"),
        (city.assign(temperature_c=city["temperature_c"] + 273), "kelvin"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            model.forecast(history)


@pytest.mark.slow
def test_measured_load_that_it_never_saw(model, data):
    table = gaszoo.read_table(data / "demand" / "saskatchewan-daily.parquet")[
        ["sk.demand_tj", "sk.temperature_c"]
    ]
    assert (
        gaszoo.backtest(model, table, start="2021-11-01", country="CA-SK")["wape_pct"]["model"]
        < 4.15
    )

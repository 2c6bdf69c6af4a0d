"""What the demand and load models make of tables as users really have them."""

import numpy as np
import pandas as pd
import pytest
import torch
from gaszoo.datamodules.demand import DemandData
from gaszoo.datamodules.load import LoadData

import gaszoo
from gaszoo.models.demand.panel import Reading
from gaszoo.models.demand.ridge import Regression

TOWN = "town.demand_mw"
LOAD = "city.demand_gwh"


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("demand-72h")


@pytest.fixture(scope="module")
def daily():
    return gaszoo.load("load-40d")


@pytest.fixture(scope="module")
def table():
    generated = gaszoo.demand_case(days=70, seed=9).schedule
    columns = {"user1.demand_sm3_d": TOWN, "temperature_c": "temperature_c", "wind_m_s": "wind_m_s"}
    return generated[list(columns)].rename(columns=columns) / [1e4, 1, 1]


@pytest.fixture(scope="module")
def history(table):
    return table[:-72].drop(columns="wind_m_s")


@pytest.fixture(scope="module")
def celsius(table):
    return table["temperature_c"][-72:]


@pytest.fixture(scope="module")
def expected(model, history, celsius):
    return model.forecast(history, celsius.to_frame())


@pytest.fixture(scope="module")
def city():
    return gaszoo.city_load(800, seed=5)[[LOAD, "temperature_c"]]


def width(forecast):
    low, high = forecast.interval()
    return high - low


@pytest.mark.parametrize(
    ("name", "scale", "offset"),
    [
        ("temperature_f", 1.8, 32),
        ("town.temperature_c", 1, 0),
        ("Town.Temperature (K)", 1, 273.15),
        ("temperature_2m (°C)", 1, 0),
        ("temperature_2m (°F)", 1.8, 32),
        ("t2m", 1, 273.15),
        ("screenTemperature", 1, 0),
        ("air_temperature", 1, 0),
        ("Temp. (C)", 1, 0),
        ("airport.temp_c", 1, 0),
    ],
)
def test_a_temperature_is_bound_by_its_meaning(
    model, history, celsius, expected, name, scale, offset
):
    future = pd.DataFrame({name: celsius * scale + offset, "dew_point_2m (°C)": -30.0})
    found = model.forecast(history, future)
    np.testing.assert_allclose(found.point, expected.point, rtol=1e-4)
    used = found.inputs.set_index(["table", "column"])["used"]["future"]
    assert used.to_dict() == {name: True, "dew_point_2m (°C)": False}


def test_a_renaming_may_name_the_futures_column(model, history, celsius, expected):
    found = model.forecast(history, celsius.to_frame("Außen"), columns={"Außen": "temperature_c"})
    np.testing.assert_allclose(found.point, expected.point)


def test_wind_is_bound_in_any_unit(model, table):
    future = table[-72:].drop(columns=TOWN)
    theirs = future.set_axis(["temp", "wind_speed_10m (km/h)"], axis=1) * [1, 3.6]
    ours, found = (model.forecast(table[:-72], given) for given in (future, theirs))
    np.testing.assert_allclose(found.point, ours.point, rtol=1e-4)
    assert found.inputs["used"].all()


def test_one_series_temperature_is_not_lent_to_another(model, history, celsius):
    two = pd.concat([history.add_prefix(prefix) for prefix in "ab"], axis=1)
    two.columns = ["a.demand_mw", "a.temperature_c", "b.demand_mw", "b.temperature_c"]
    found = model.forecast(two, celsius.to_frame("a.temperature_c"))
    np.testing.assert_allclose(
        found.point["b.demand_mw"], model.forecast(two).point["b.demand_mw"], rtol=1e-4
    )
    assert "no temperature" in found.inputs.set_index("column")["why"]["b.demand_mw"]


def test_what_cannot_be_bound_is_refused(model, table, history, celsius):
    weather = celsius.to_frame()
    fahrenheit = history.assign(temperature_c=history["temperature_c"] * 1.8 + 32)
    for past, future, message in (
        (history, celsius.to_frame("temprature_c"), "Did you mean 'temperature_c'"),
        (history.assign(**{"mill.demnd_mw": 1.0}), None, "Did you mean 'mill.demand_mw'"),
        (history, weather.assign(**{"twon.temperature_c": 1.0}), "'town.temperature_c'"),
        (history, weather.assign(**{"town.nomination_mw": 1.0}), "not in the history"),
        (table[:-72], weather.assign(wind_m_h=1.0), "Did you mean 'wind_m_s'"),
        (history, celsius.to_frame("price"), "nothing in it can be used"),
        (history, weather * np.nan, "nothing in it can be used"),
        (history, weather * 0 - 999, "no sound value"),
        (history.assign(temperature_c=np.nan), weather, "no sound value"),
        (history[[TOWN]], weather, "history has no temperature_c"),
        (history, pd.DataFrame({"temp": celsius, "t2m": celsius + 1}), "could each be"),
        (history, weather * 1.8 + 32, "Fahrenheit"),
        (fahrenheit, None, "Fahrenheit"),
        (history.assign(**{TOWN: history[TOWN].cumsum()}), None, "running total"),
        (history.assign(**{TOWN: -history[TOWN]}), None, "negative"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            model.forecast(past, future)


def test_a_future_without_columns_gives_the_times(model, history, celsius):
    found = model.forecast(history, pd.DataFrame(index=celsius.index[:5]))
    np.testing.assert_allclose(found.point, model.forecast(history).point[:5])


def test_a_future_in_another_zone_means_the_same_moments(model, history, celsius):
    past = history.tz_convert("Etc/GMT-3")
    future = celsius.to_frame().tz_convert("Etc/GMT-3")
    found = model.forecast(past, future.tz_convert("UTC")).point
    assert str(found.index.tz) == "UTC"
    np.testing.assert_allclose(found, model.forecast(past, future).point)


def test_columns_that_no_future_has_change_nothing(model, history, celsius, expected):
    extra = history.assign(billed_kwh=history[TOWN] * 1000, status="ok")
    found = model.forecast(extra, celsius.to_frame())
    np.testing.assert_allclose(found.quantile(0.95), expected.quantile(0.95))
    inputs = found.inputs.query("table == 'history'").set_index("column")
    assert inputs["used"].tolist() == [True, True, False, False]
    assert "future" in inputs["why"]["billed_kwh"]


def test_a_backtest_knows_no_other_demand_in_advance(daily, city):
    plain = city.set_axis(["North", "temperature_c"], axis=1)
    keywords = {"target": "North", "start": city.index[-43]}
    honest = gaszoo.backtest(daily, plain, **keywords)
    beside = gaszoo.backtest(daily, plain.assign(South=plain["North"] * 2), **keywords)
    np.testing.assert_allclose(beside, honest)
    assert not beside.inputs.set_index("column")["used"]["South"]


@pytest.mark.parametrize("blank", [1, 72, 100])
def test_a_blank_tail_is_a_shorter_history(model, history, celsius, blank):
    gappy = history.copy()
    gappy.iloc[-blank:, 0] = np.nan
    future = celsius[:60].to_frame()
    found = model.forecast(gappy, future)
    cut = model.forecast(history[:-blank], pd.concat([history[-blank:], future])[["temperature_c"]])
    np.testing.assert_allclose(found.point, cut.point[-60:], rtol=0.01)
    np.testing.assert_allclose(width(found), width(cut)[-60:], rtol=0.1)


def test_only_the_series_with_a_blank_tail_gets_wider(model, history, celsius, expected):
    two = history.assign(**{"late.demand_mw": history[TOWN][:-600]})
    widths = width(model.forecast(two, celsius.to_frame())).mean()
    assert widths[TOWN] == pytest.approx(width(expected).mean()[TOWN])
    assert widths["late.demand_mw"] > 1.2 * widths[TOWN]


@pytest.mark.parametrize("name", ["demand-72h-paper", "load-40d-paper"])
def test_the_papers_models_account_for_a_blank_tail(name):
    is_daily = name.startswith("load")
    table = gaszoo.city_load(400) if is_daily else gaszoo.demand_case(27, 30).schedule
    gappy = table.copy()
    gappy.iloc[-20:, 0] = -999
    whole, found = (gaszoo.load(name).forecast(given) for given in (table, gappy))
    assert width(found).iloc[0, 0] > 1.2 * width(whole).iloc[0, 0]
    assert found.inputs["left_out"][0] == 20


@pytest.mark.parametrize(
    ("rows", "fault", "cause"),
    [
        (1, lambda load: load / 2, "spike"),
        (1, lambda load: load * 10, "spike"),
        (2, lambda load: load * 0, "dropout"),
        (3, lambda load: load * 0 - 999, "sentinel"),
        (12, lambda load: load * 0 + load.iloc[0], "frozen"),
    ],
)
def test_faulty_last_days_are_left_out(daily, city, rows, fault, cause):
    history, future = city[:-40].copy(), city[-40:][["temperature_c"]]
    clean = daily.forecast(history, future, country="CN")
    history.iloc[-rows:, 0] = fault(history[LOAD][-rows:])
    found = daily.forecast(history, future, country="CN")
    assert cause in found.inputs["why"][0] and not clean.inputs["left_out"].any()
    np.testing.assert_allclose(found.point.mean(), clean.point.mean(), rtol=0.03)


def test_history_in_an_old_unit_reaches_no_view(daily, city):
    history, future = city[:-40].copy(), city[-40:][["temperature_c"]]
    history.iloc[:-100, 0] *= 1000
    point = daily.forecast(history, future, country="CN").point
    assert point[LOAD].mean() == pytest.approx(city[LOAD][-40:].mean(), rel=0.15)


def test_a_user_with_a_few_hours_of_history_is_forecast_widely(model, history):
    low, high = model.forecast(history.assign(**{"new.demand_mw": history[TOWN][-5:]})).interval()
    mean = history[TOWN][-5:].mean()
    assert (low["new.demand_mw"] < mean / 2).all() and (high["new.demand_mw"] > 2 * mean).all()


def test_a_user_that_idles_for_days_has_no_faulty_meter(model, history):
    idling = history.copy()
    idling.iloc[-200:, 0] = 1.0 * (np.arange(200) % 3 == 0)
    assert model.forecast(idling).point[TOWN].mean() < 0.2 * history[TOWN].mean()


def test_clean_users_raise_no_alarm(model):
    assert not model.forecast(gaszoo.demand_case(27, 30).schedule).inputs["left_out"].any()


@pytest.mark.parametrize("view", ["evidence", "windows"])
@pytest.mark.parametrize("kind", [DemandData, LoadData])
def test_data_after_an_origin_changes_no_input(kind, view, table, city):
    given = (table if kind is DemandData else city).copy()
    origin = len(given) - int(0.2 * len(given))
    given.iloc[origin - 3 : origin, 0] = np.nan
    changed = given.copy()
    changed.iloc[origin:, 0] *= 3
    batches = []
    for each in (given, changed):
        data = kind(view=view, samples=16, batch_size=1)
        data.add(each, Reading(), None)
        data.setup("test")
        batches.append(data.batches("test")[0]._asdict())
    assert not batches[0].pop("target").equal(batches[1].pop("target"))
    for name, value in batches[0].items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(value, batches[1][name], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("shared", [True, False])
def test_batched_regressions_match_least_squares(shared):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(1 if shared else 70, 2, 50, 5)).astype(np.float32)
    target, weights = rng.random((2, 70, 2, 50), np.float32)
    ridge = rng.random(5)
    found = Regression(columns, ridge).fit(target, weights)
    for series in (0, 69):
        root = np.sqrt(weights[series, 1])
        rows = np.vstack([columns[series * (not shared), 1] * root[:, None], np.diag(ridge**0.5)])
        wanted = np.linalg.lstsq(rows, np.r_[target[series, 1] * root, np.zeros(5)])[0]
        np.testing.assert_allclose(found[series, 1], wanted, atol=1e-5)


def test_a_series_is_forecast_alike_with_shared_or_own_weather(model, history):
    rng = np.random.default_rng(0)
    many = pd.DataFrame(
        {f"u{n}.demand_mw": history[TOWN] * rng.normal(1, 0.05, len(history)) for n in range(70)}
    )
    own = {f"u{n}.temperature_c": history["temperature_c"] for n in range(70)}
    shared = model.forecast(many.assign(temperature_c=history["temperature_c"])).point
    np.testing.assert_allclose(
        shared, model.forecast(many.join(pd.DataFrame(own))).point, rtol=2e-3
    )

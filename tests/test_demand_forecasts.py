"""Weather forecasts, on/off users, totals, the peak day, and what fine-tuning learns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gaszoo
from gaszoo.cli.main import main
from gaszoo.results.effect_plots import short_number

LOAD = "city.demand_gwh"
PER_DEGREE = 5


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("demand-72h")


@pytest.fixture(scope="module")
def daily():
    return gaszoo.load("load-40d")


@pytest.fixture(scope="module")
def users():
    table = gaszoo.demand_case(days=70, seed=9).schedule
    demand = table.iloc[:, :3].set_axis([f"{name}.demand_mw" for name in "abc"], axis=1) / 1e4
    return demand.assign(temperature_c=table["temperature_c"])


def load_at(celsius):
    """100, 20 less at weekends, and 5 more per degree below 15."""
    return 100 - 20 * (celsius.index.day_of_week > 4) + PER_DEGREE * np.maximum(15 - celsius, 0)


def city(days=1000, end="2026-02-15", seed=0):
    rng = np.random.default_rng(seed)
    index = pd.date_range(end=end, periods=days, name="time")
    season = 9 - 10 * np.cos(2 * np.pi * (index.day_of_year - 20) / 365.25)
    celsius = pd.Series(season + lfilter([1], [1, -0.7], rng.normal(0, 2.2, days)), index)
    return pd.DataFrame({LOAD: load_at(celsius) + rng.normal(0, 1, days), "temperature_c": celsius})


def archive_of(table, error_c, bias_c=0.0, leads=7):
    """A forecast from each of the last 200 days."""
    issued = table.index[-200:-leads].repeat(leads)
    time = issued + pd.to_timedelta(np.tile(np.arange(1, leads + 1), 200 - leads), "D")
    errors = np.random.default_rng(1).normal(bias_c, error_c, len(time))
    celsius = table["temperature_c"][time].to_numpy() + errors
    return pd.DataFrame({"issued": issued, "time": time, "temperature_c": celsius})


def deviation(forecast):
    low, high = forecast.interval(0.9)
    return (high - low) / 3.29


def test_a_forecasts_error_widens_the_intervals_by_its_effect_on_demand(daily):
    table = city()
    history, future = table[:-14], table[-14:][["temperature_c"]]
    exact, usual = (daily.forecast(history, future, weather=w) for w in ("observed", "forecast"))
    np.testing.assert_allclose(usual.point, exact.point, rtol=1e-5)
    added = np.sqrt(deviation(usual) ** 2 - deviation(exact) ** 2)[LOAD].iloc[[0, 2, 6]]
    # The errors of archived forecasts at 1, 3 and 7 days.
    np.testing.assert_allclose(added / PER_DEGREE, [1.47, 2.28, 3.86], rtol=0.15)


def test_the_weathers_error_is_shared_between_users_and_hours(model, users):
    celsius = users[["temperature_c"]]
    noise = np.random.default_rng(0).normal(0, 3, (len(users), 2))
    heating = pd.DataFrame(200 - 5 * celsius.to_numpy() + noise, users.index)
    table = heating.add_suffix(".demand_mw").join(celsius)

    def covariance(weather):
        samples = model.forecast(table[:-72], celsius[-72:], weather=weather).sample(4000)
        return np.cov(samples[:, 70, 0], samples[:, 60, 1])[0, 1]

    # 5 per degree, an error of 2.2 degrees, and most of it still there ten hours later.
    assert covariance("forecast") - covariance("observed") == pytest.approx(11**2 * 0.89, rel=0.3)


def test_an_ensemble_gives_its_mean_and_its_spread(daily):
    table = city()
    history, celsius = table[:-10], table["temperature_c"][-10:]
    offsets = np.linspace(-1, 1, 9) / np.linspace(-1, 1, 9).std(ddof=1)
    tight, wide = (
        daily.forecast(
            history,
            pd.DataFrame(
                {
                    f"temperature_2m_member{n:02}": celsius + spread * offset
                    for n, offset in enumerate(offsets)
                }
            ),
        )
        for spread in (0.3, 4)
    )
    np.testing.assert_allclose(
        wide.point, daily.forecast(history, celsius.to_frame()).point, rtol=1e-3
    )
    assert deviation(wide).mean().item() == pytest.approx(PER_DEGREE * np.hypot(4, 1.3), rel=0.2)
    assert deviation(tight).mean().item() < 0.5 * deviation(wide).mean().item()


def test_an_archive_teaches_the_error_and_the_bias(daily):
    table = city()
    history, future = table[:-7], table[-7:][["temperature_c"]]
    found = daily.forecast(history, future + 2, weather_archive=archive_of(history, 0.8, 2))
    np.testing.assert_allclose(found.point[LOAD], table[LOAD][-7:], rtol=0.04)
    assert deviation(found).mean().item() == pytest.approx(0.95 * PER_DEGREE, rel=0.25)
    with pytest.raises(gaszoo.InputError, match="fewer than 10 days"):
        daily.forecast(history, future, weather_archive=archive_of(history, 1)[:21])


def test_a_backtest_with_archived_forecasts(daily):
    table = city()
    keywords = {"start": table.index[-70], "by": "lead"}
    scores = gaszoo.backtest(daily, table, weather_archive=archive_of(table, 2), **keywords)
    week = scores.loc["model"][:7].mean()
    # The mean size of a normal error is 0.8 of its deviation.
    assert week["mae"] == pytest.approx(0.8 * 2 * PER_DEGREE, rel=0.2)
    assert 84 < week["coverage_90_pct"] < 96 and "degree-day regression" in scores.index


@pytest.mark.parametrize("rows", ["3h", "thinning", "daily", "extremes"])
def test_coarse_weather_gives_an_hourly_forecast(model, users, rows):
    history, hourly = users[:-72], users[-72:][["temperature_c"]]
    days = hourly["temperature_c"].tz_localize(None).resample("D")
    future = {
        "3h": hourly[::3],
        "thinning": pd.concat([hourly[:24], hourly[24::6]]),
        "daily": days.mean().to_frame(),
        "extremes": pd.DataFrame({"tmin": days.mean() - 3, "temperature_2m_max": days.mean() + 3}),
    }[rows]
    expected = model.forecast(history, hourly).point
    found = model.forecast(history, future).point
    assert found.index.equals(expected.index)
    # A day's mean leaves the hours to be guessed.
    share = 0.02 if rows in ("3h", "thinning") else 0.03
    assert ((found - expected).abs().mean() < share * expected.mean()).all()
    np.testing.assert_allclose(found.mean(), expected.mean(), rtol=0.01)


def power_station(days):
    """400 MW through the daytime of about half of all days, in spells."""
    rng = np.random.default_rng(3)
    index = pd.date_range("2025-01-01", periods=24 * days, freq="h", name="time")
    is_called = np.cumsum(rng.random(days) < 0.3) % 2
    is_on = is_called.repeat(24) * (index.hour >= 7) * (index.hour < 21)
    return pd.DataFrame({"plant.demand_mw": is_on * rng.uniform(380, 400, len(index))}, index)


def test_an_on_off_user_keeps_within_what_it_has_taken(model):
    table = power_station(300)
    above, inside = [], []
    for origin in range(24 * 200, 24 * 295, 77):
        forecast = model.forecast(table[:origin])
        truth = table[origin : origin + 72]
        low, high = forecast.interval(0.9)
        daytime = (truth.index.hour >= 7) & (truth.index.hour < 21)
        above.append((truth > high)[daytime].mean().item())
        inside.append(((truth >= low) & (truth <= high))[daytime].mean().item())
    assert np.mean(above) < 0.07 and np.mean(inside) > 0.9
    samples = forecast.sample(2000)
    assert samples.max() <= 400 and ((samples > 40) & (samples < 360)).mean() < 0.1
    assert forecast.cdf(400).eq(1).all(axis=None)


def test_a_stated_capacity_and_a_constant(model, users):
    forecast = model.forecast(users.assign(**{"d.demand_mw": 12.5}), capacity={"a": 100})
    samples = forecast.sample(200)
    assert samples[..., 0].max() == 100 and (samples[..., 3] == 12.5).all()
    with pytest.raises(gaszoo.InputError, match="no series e"):
        model.forecast(users, capacity={"e": 1})


def test_totals_add_up_and_include_the_gas_day_so_far(model, users):
    history = users[: users.index[-1].normalize() + pd.Timedelta("13h")]
    forecast = model.forecast(history)
    totals = forecast.totals({"north": ["a", "b"]})
    a, b, c, north, total = np.moveaxis(totals.sample(), -1, 0)
    np.testing.assert_allclose([north, total], [a + b, a + b + c], rtol=1e-5)
    point = totals.point
    np.testing.assert_allclose(point["total.demand_mwh"], point.iloc[:, :3].sum(axis=1))
    taken = history["a.demand_mw"][-8:].sum()
    assert len(point) == 3 and totals.so_far["a.demand_mwh"].tolist() == pytest.approx(
        [taken, 0, 0]
    )
    scenarios = forecast.sample(2000, seed=1)[..., 0]
    first, second = taken + scenarios[:, :16].sum(axis=1), scenarios[:, 16:40].sum(axis=1)
    found = totals.quantile(0.95)["a.demand_mwh"][:2]
    np.testing.assert_allclose(found, np.quantile([first, second], 0.95, axis=1), rtol=0.02)
    assert totals.plot().axes and forecast.totals(by="row").point.shape == (72, 4)


def test_totals_of_a_25_hour_gas_day_and_of_mixed_units(model):
    times = pd.date_range(end="2026-10-23 20:00", periods=200, freq="15min", tz="UTC")
    table = pd.DataFrame({"a.demand_mw": 2.0, "b.demand_kwh": 250.0, "c.demand_kg_s": 1.0}, times)
    forecast = model.forecast(table, timezone="Europe/Berlin")
    point = forecast.totals({"both": ["a", "b"]}).point
    assert point["both.demand_mwh"].tolist() == pytest.approx([72, 75, 72])
    assert point["c.demand_kg"].iloc[0] == pytest.approx(86400)
    assert not point.filter(like="total").size
    with pytest.raises(gaszoo.InputError, match="kg, mwh cannot be added"):
        forecast.totals({"mixed": ["a", "c"]})


def test_the_peak_day_matches_the_law_in_many_winters():
    winters = city(40 * 365, seed=1)
    found = gaszoo.peak_demand(city(), winters[["temperature_c"]])
    many = city(200 * 365, end="2200-06-30", seed=2)[LOAD].to_numpy().reshape(200, 365)
    ranked = -np.sort(-many, axis=1)
    assert found.years == 39
    assert found.peak["severe"].item() == pytest.approx(np.quantile(ranked[:, 0], 0.95), rel=0.04)
    np.testing.assert_allclose(
        found.duration["average", LOAD][:200], ranked.mean(axis=0)[:200], rtol=0.03
    )
    with pytest.raises(gaszoo.InputError, match="whole years"):
        gaszoo.peak_demand(city())


def test_a_lasting_change_of_level_is_followed(daily):
    table = city(1400, end="2026-01-20")
    table[LOAD] *= np.interp(np.arange(1400), [1200, 1240], [1, 0.8])
    point = daily.forecast(table[:-40], table[-40:][["temperature_c"]]).point
    assert point[LOAD].mean() == pytest.approx(table[LOAD][-40:].mean(), rel=0.03)


def test_tomorrows_temperature_counts_where_the_gas_day_runs_into_it(daily):
    table = city()
    table[LOAD] = load_at(table["temperature_c"].rolling(2).mean().shift(-1)).ffill()
    point = daily.forecast(table[:-40], table[-40:][["temperature_c"]]).point
    # Today's alone would leave an error of 4.7.
    assert (point[LOAD] - table[LOAD][-40:])[:-1].abs().mean() < 2


@pytest.fixture(scope="module")
def tuned(daily, tmp_path_factory):
    table = city(700)[:-60]
    folder = tmp_path_factory.mktemp("tuned")
    keywords = {"country": "DE", "timezone": "Europe/Berlin", "capacity": {"city": 500}}
    archive = archive_of(table, 0.5)
    gaszoo.finetune(
        daily, table, steps=30, weather_archive=archive, progress=False, **keywords
    ).save(folder)
    return folder


def test_a_tuned_model_keeps_what_it_was_told_and_learned(daily, tuned):
    model = gaszoo.load(tuned)
    table = city(700)
    history, future = table[:-60], table[-60:-53][["temperature_c"]]
    found = model.forecast(history, future)
    assert found.point.equals(model.forecast(history, future, country="DE").point)
    assert not found.point.equals(model.forecast(history, future, country="CN").point)
    assert (
        deviation(found).iloc[-1, 0] < 0.4 * deviation(daily.forecast(history, future)).iloc[-1, 0]
    )
    assert model.capacity == {LOAD: 500} and model.report.inputs["used"].all()
    assert model.report.scores["after"].item() < model.report.scores["before"].item()


def test_a_backtest_starts_after_the_tuning_data(tuned):
    table = city(700)
    scores = gaszoo.backtest(gaszoo.load(tuned), table, by="origin")
    assert scores.loc["model"].index[0] == table.index[-60]
    with pytest.raises(gaszoo.InputError, match="tuned on data up to"):
        gaszoo.backtest(gaszoo.load(tuned), table[:-60])


def test_a_model_tuned_before_it_kept_a_calendar_still_opens(tuned, tmp_path):
    gaszoo.load(tuned).save(tmp_path)
    saved = json.loads((tmp_path / "model.json").read_text())
    del saved["card"]["tuned_until"]
    (tmp_path / "model.json").write_text(json.dumps(saved | {"fitted": {}}))
    table = city(700)
    point = gaszoo.load(tmp_path).forecast(table[:-40], table[-40:][["temperature_c"]]).point
    np.testing.assert_allclose(point[LOAD], table[LOAD][-40:], rtol=0.1)


def test_hourly_effects_add_up_and_their_labels_stand_apart(model, users):
    history, future = users[:-72] * [1e6, 1, 1, 1], users[-72:][["temperature_c"]] - 4
    found = gaszoo.explain(model, history, future)
    effects = found.effects.loc["a.demand_mw"]
    point = model.forecast(history, future).point["a.demand_mw"]
    np.testing.assert_allclose(effects.drop(columns="forecast").sum(axis=1), point, rtol=1e-5)
    assert effects["temperature"].corr(future["temperature_c"]) < 0
    figure = found.plot_waterfall()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    labels = [*axes.get_yticklabels(), *axes.child_axes[0].get_yticklabels()]
    boxes = [label.get_window_extent() for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert short_number(732538453.33, 8e8, "+") == "+732.5 million"


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = city(1500)
    gaszoo.write_table(table[:-7], "h.csv")
    gaszoo.write_table(table[-7:][["temperature_c"]], "f.csv")
    archive_of(table[:-7], 1).to_csv("a.csv", index=False, sep=";", decimal=",")
    given = "load-40d --history h.csv --future f.csv"
    main(f"forecast {given} --weather observed --capacity city=120 --output o.csv".split())
    assert pd.read_csv("o.csv")[LOAD].max() == 120
    options = "--weather-archive a.csv --group all=city --quantiles 0.9"
    main(f"totals {given} {options} --output t.csv".split())
    assert (pd.read_csv("t-q0.9.csv") > pd.read_csv("t.csv"))["all.demand_gwh"].all()
    main(
        [
            "backtest",
            "load-40d",
            "--data",
            "h.csv",
            "--weather-archive",
            "a.csv",
            "--start",
            "2025-12-25",
        ]
    )
    main(["peak", "--history", "h.csv", "--output", "peak"])
    assert "degree-day" in capsys.readouterr().out and len(list(Path("peak").iterdir())) == 3
    with pytest.raises(SystemExit, match="NAME=NUMBER"):
        main(f"forecast {given} --capacity 120 --output o.csv".split())

"""The hourly demand models, on generated users that they never saw and on measured ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import gaszoo
from gaszoo.cli.main import main
from gaszoo.tables.calendar import calendar_of

WEATHER = ["temperature_c", "wind_m_s"]


@pytest.fixture(scope="module")
def model():
    return gaszoo.load("demand-72h")


@pytest.fixture(scope="module")
def case():
    return gaszoo.demand_case(days=400, seed=9)


def clockwork(times, zone):
    """100 from 08:00 to 18:00 on the local clock's working days in France, and 10 otherwise."""
    clock = times.tz_convert(zone).tz_localize(None)
    working = (
        (calendar_of(clock, "FR")["off"].to_numpy() == 0) & (clock.hour >= 8) & (clock.hour < 18)
    )
    noise = np.random.default_rng(0).normal(0, 1, len(times))
    return pd.DataFrame({"a.demand_mw": np.where(working, 100.0, 10.0) + noise}, times)


def test_it_beats_the_seasonal_naive_with_honest_intervals(model, case):
    scores = gaszoo.backtest(model, case.schedule, network=case.network)
    assert 2 * scores["wape_pct"]["model"] < scores["wape_pct"]["seasonal naive"]
    assert 85 < scores["coverage_90_pct"]["model"] < 96


def test_weather_helps_and_intervals_widen_without_it(model, case):
    table = case.schedule
    known, blind = model.forecast(table[:-72], table[WEATHER][-72:]), model.forecast(table[:-72])
    assert blind.point.index.equals(known.point.index)
    widths = [
        np.subtract(*f.interval()[::-1])["user1.demand_sm3_d"][24:].mean() for f in (known, blind)
    ]
    assert widths[1] > 1.5 * widths[0]
    colder = model.forecast(table[:-72], table[WEATHER][-72:] - [5, 0])
    assert colder.point["user1.demand_sm3_d"].sum() > 1.05 * known.point["user1.demand_sm3_d"].sum()


@pytest.mark.parametrize("end", ["2026-03-28 12:00", "2025-10-25 12:00", "2026-05-12 22:00"])
def test_the_local_clock_and_holidays(model, end):
    """Across both clock changes, and Ascension Day."""
    table = clockwork(
        pd.date_range(
            end=pd.Timestamp(end, tz="UTC") + pd.Timedelta("72h"), periods=9000, freq="h"
        ),
        "Europe/Paris",
    )
    point = model.forecast(
        table[:-72], table[-72:][[]], country="FR", timezone="Europe/Paris"
    ).point
    assert (point - table[-72:]).abs().max(axis=None) < 20


def test_samples_have_the_quantiles_and_keep_correlation(model, case):
    forecast = model.forecast(case.schedule)
    samples, levels = forecast.sample(4000), [0.001, 0.05, 0.5, 0.95, 0.999]
    quantiles = np.array([forecast.quantile(level) for level in levels])
    assert (
        samples.shape == (4000, 72, 14)
        and (np.diff(quantiles, axis=0) >= 0).all()
        and samples.min() >= 0
    )
    for level, quantile in zip(levels[1:-1], quantiles[1:-1], strict=True):
        assert (samples <= quantile).mean() == pytest.approx(level, abs=0.015)
        np.testing.assert_allclose(forecast.cdf(forecast.quantile(level)), level, atol=1e-3)
    assert np.corrcoef(samples[:, 50, 0], samples[:, 50, 3])[0, 1] > 0.4
    assert np.corrcoef(samples[:, 50, 0], samples[:, 51, 0])[0, 1] > 0.7


def test_zeros_gaps_and_short_histories(model, case):
    table = case.schedule.iloc[-500:, :4].copy()
    table.iloc[:, 0], table.iloc[:-30, 1], table.iloc[-40:, 2] = 0, np.nan, np.nan
    for history in (
        table.drop(table.index[100:200]),
        table.iloc[-24:].drop(columns=table.columns[2]),
    ):
        top = model.forecast(history).quantile(0.99)
        assert np.isfinite(top).all(axis=None) and (top.iloc[:, 0] == 0).all()
        assert (
            0.5 < model.forecast(history).point.iloc[:, 1].mean() / history.iloc[:, 1].mean() < 1.5
        )


def test_units_steps_and_names_do_not_matter(model, case):
    hourly = case.schedule[["user1.demand_sm3_d", "temperature_c"]].set_axis(
        ["a.demand_kwh", "temperature_c"], axis=1
    )
    expected = model.forecast(hourly[:-72], hourly[["temperature_c"]][-72:]).point.to_numpy()
    fine = hourly.reindex(
        pd.date_range(hourly.index[0], periods=2 * len(hourly), freq="30min")
    ).ffill() / [2000, 1]
    point = model.forecast(fine[:-144], fine[["temperature_c"]][-144:]).point
    np.testing.assert_allclose(2000 * point[::2], expected, rtol=1e-3)
    theirs = hourly.set_axis(["Gas", "Outside"], axis=1) * [1, 1.8] + [0, 32]
    named = model.forecast(
        theirs[:-72], theirs[["Outside"]][-72:], target="Gas", columns={"Outside": "temperature_f"}
    )
    np.testing.assert_allclose(named.point, expected, rtol=1e-3)


def test_a_forecast_goes_into_the_simulator_and_the_surrogate(model, case):
    kwh = (
        case.schedule.filter(like="demand").rename(
            columns=lambda name: name.replace("sm3_d", "kwh")
        )
        / 24
        * 10
    )
    forecast = model.forecast(kwh)
    states = gaszoo.simulate(
        case.network.replace(case.network.nodes.assign(max_supply_kg_s=None)),
        forecast.point.assign(**{"source.set_pressure_bar": 70}),
    )
    kg_s = forecast.point["user3.demand_kwh"] / 1e3 / case.network.gas.gross_mj_kg
    np.testing.assert_allclose(states["user3.delivered_kg_s"], kg_s, rtol=1e-6)
    later = model.forecast(kwh, pd.DataFrame(index=forecast.point.index[4:10]))
    point = gaszoo.load("surrogate-6h").forecast(states[:4], later, network=case.network).point
    np.testing.assert_allclose(point["user3.delivered_kg_s"], kg_s[4:10], rtol=1e-4)


def test_mistakes(model, case):
    table = case.schedule[-400:]
    for history, future, keywords, message in (
        (table, None, {"country": "Narnia"}, "unknown country 'Narnia'"),
        (table, None, {"country": "CA-XX"}, "subdivision in 'CA-XX'"),
        (table, None, {"timezone": "Mars"}, "time zone 'Mars'"),
        (table[:-9], table[-9:].drop(table.index[-5]), {}, "no row for 2026-01-31 19:00"),
        (table[:10], None, {}, "too short"),
        (table[WEATHER], None, {}, "target="),
        (table.resample("D").mean(), None, {}, "load-40d"),
        (table.assign(**{"mill.demand_mw": 1}), None, {"network": case.network}, "no user mill"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            model.forecast(history, future, **keywords)


def test_the_papers_model(case):
    paper, (_, table) = gaszoo.load("demand-72h-paper"), gaszoo.demand_case(27, 1458)
    scores = gaszoo.backtest(paper, table, start=table.index[-2400])
    assert scores["wape_pct"]["model"] < scores["wape_pct"]["seasonal naive"]
    with pytest.raises(gaszoo.InputError, match="finetune"):
        paper.forecast(case.schedule)


def test_the_command_line(case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_table(case.schedule.iloc[-900:, -4:], "h.csv")
    main(
        [
            "backtest",
            "demand-72h",
            "--data",
            "h.csv",
            "--country",
            "FR",
            "--timezone",
            "Europe/Paris",
            "--by",
            "series",
            "--output",
            "s.csv",
        ]
    )
    assert "seasonal naive" in capsys.readouterr().out and len(pd.read_csv("s.csv")) == 6


@pytest.fixture(scope="module")
def measured_scores(model, data):
    @cache
    def scores_of(name):
        country, zone = {
            "france": ("FR", "Europe/Paris"),
            "cambridge": ("GB-ENG", "Europe/London"),
        }[name]
        table = gaszoo.read_table(data / "demand" / f"{name}-hourly.parquet")[:"2020-01-03"]
        return gaszoo.backtest(model, table, start="2019-01-01", country=country, timezone=zone)

    return scores_of


@pytest.mark.slow
@pytest.mark.parametrize(("name", "share_of_naive"), [("france", 0.38), ("cambridge", 0.55)])
def test_measured_demand(measured_scores, name, share_of_naive):
    scores = measured_scores(name)
    assert scores["wape_pct"]["model"] < share_of_naive * scores["wape_pct"]["seasonal naive"]
    assert 86 < scores["coverage_90_pct"]["model"] < 94


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "chronos_2"),
    [
        ("france", 6.89),
        pytest.param(
            "cambridge", 14.44, marks=pytest.mark.xfail(strict=True, reason="ours is 14.54")
        ),
    ],
)
def test_measured_demand_beats_the_best_peer(measured_scores, name, chronos_2):
    assert measured_scores(name)["wape_pct"]["model"] < chronos_2

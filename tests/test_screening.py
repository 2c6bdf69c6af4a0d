"""The screening of plain arrays, the account of columns, and the refusal of near names."""

import numpy as np
import pandas as pd
import pytest

from gaszoo import InputError
from gaszoo.intake.account import NOTE, Account, Meaning, summary
from gaszoo.intake.names import refuse_lookalike, refuse_unusable_future
from gaszoo.intake.screening import AIR_TEMPERATURE, DAY_S, WITHDRAWAL, Cause, screen

HOURS = np.arange(24 * 30)


def town(seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.02, len(HOURS))
    return 100 * (1 + 0.3 * np.sin(2 * np.pi * HOURS / 24) + noise)


def causes_of(series, quantity=WITHDRAWAL):
    return screen(series[:, None], 3600.0 * HOURS, ["town"], quantity, [DAY_S]).causes[:, 0]


@pytest.mark.parametrize("seed", range(5))
def test_sound_series_are_left_alone(seed):
    rng = np.random.default_rng(seed)
    on_or_off = 999.0 * np.repeat(rng.random(len(HOURS) // 6) < 0.5, 6)
    closed_at_weekends = town(seed) * (HOURS // 24 % 7 < 5)
    step_up = town(seed) * np.where(HOURS > 600, 2, 1)
    at_its_limit = np.minimum(town(seed), 110)
    around_a_code = 100 * town(seed).round()
    around_a_code[5] = 9999
    ramp = 50 + 0.1 * HOURS
    for series in (town(seed), on_or_off, closed_at_weekends, step_up, at_its_limit, ramp):
        assert not causes_of(series).any()
    assert Cause.SENTINEL not in causes_of(around_a_code)


@pytest.mark.parametrize("row", [0, 300, -2, -1])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda value: value / 2, Cause.SPIKE),
        (lambda value: value * 10, Cause.SPIKE),
        (lambda value: 0, Cause.DROPOUT),
        (lambda value: -999, Cause.SENTINEL),
        (lambda value: 99999, Cause.SENTINEL),
        (lambda value: -value, Cause.IMPOSSIBLE),
    ],
)
def test_one_bad_reading_is_found_in_any_row(row, fault, cause):
    series = town()
    series[row] = fault(series[row])
    causes = causes_of(series)
    assert causes[row] == cause
    assert np.count_nonzero(causes) == 1


def test_a_frozen_meter_keeps_only_its_first_reading():
    series = town()
    series[-30:] = series[-30]
    assert np.flatnonzero(causes_of(series) == Cause.FROZEN).tolist() == HOURS[-29:].tolist()


@pytest.mark.parametrize(
    ("series", "quantity", "message"),
    [
        (1e6 + town().cumsum(), WITHDRAWAL, "running total"),
        (town().reshape(-1, 24).cumsum(axis=1).ravel(), WITHDRAWAL, "running total"),
        (-town(), WITHDRAWAL, "change its sign"),
        (town() / 2, AIR_TEMPERATURE, "Fahrenheit"),
        (270 + town() / 10, AIR_TEMPERATURE, "kelvin"),
    ],
)
def test_a_column_that_is_wrong_as_a_whole_is_refused(series, quantity, message):
    with pytest.raises(InputError, match=f"column town .*{message}"):
        causes_of(series, quantity)


def test_the_account_has_a_row_per_column_and_says_what_was_left_out():
    series = town()
    series[-1] = -999
    times = pd.date_range("2026-01-01", periods=len(HOURS), freq="h")
    account = Account()
    account.read("history", ["town", "shift"], lambda: [Meaning("demand"), NOTE])
    account.screened("history", ["town"], times, causes_of(series)[:, None])
    inputs = account.table()
    assert inputs[["column", "used", "left_out"]].to_numpy().tolist() == [
        ["town", True, 1],
        ["shift", False, 0],
    ]
    assert "sentinel for no reading at 2026-01-30 23:00" in summary(inputs)
    assert "shift: not used" in summary(inputs)


def test_a_near_name_is_refused_and_a_note_is_not():
    with pytest.raises(InputError, match="Did you mean 'temperature_c'"):
        refuse_lookalike("Temprature (C)", ["temperature_c", "town.demand_mw"])
    refuse_lookalike("operator", ["temperature_c"])
    refuse_lookalike("temperature_c_note", ["temperature_c"])
    refuse_unusable_future([], "a temperature")
    with pytest.raises(InputError, match="nothing in it can be used: it has operator"):
        refuse_unusable_future(["operator"], "a temperature")

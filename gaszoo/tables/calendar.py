"""What the local clock and a country's holidays say about each time."""

from functools import lru_cache

import holidays
import numpy as np
import pandas as pd

from gaszoo.errors import InputError, suggest

WEEKDAYS = ("monday", "friday", "saturday", "sunday")
HOLIDAYS = ("holiday", "before_holiday", "after_holiday", "bridge_day", "year_end")


@lru_cache(maxsize=256)
def _holidays_in(country: str, year: int) -> tuple[np.ndarray, np.ndarray]:
    """Days off, and weekend days that are worked in return, as in China."""
    code, _, subdivision = country.strip().upper().partition("-")
    known = holidays.list_supported_countries()
    if code not in known:
        raise InputError(f"unknown country '{country}'; use an ISO code such as FR or CA-SK")
    if subdivision and subdivision not in map(str.upper, known[code]):
        raise InputError(f"unknown subdivision in '{country}'.{suggest(subdivision, known[code])}")
    spelled = next((name for name in known[code] if name.upper() == subdivision), None)
    found = holidays.country_holidays(code, subdiv=spelled, years=year)
    worked = getattr(found, "weekend_workdays", ())
    return np.array(list(found), "datetime64[D]"), np.array(list(worked), "datetime64[D]")


def day_facts(days: np.ndarray, country: str | None) -> pd.DataFrame:
    """For consecutive days: `WEEKDAYS`, `HOLIDAYS`, `off`, and the days to and from a holiday."""
    span = pd.date_range(days[0] - 10, days[-1] + 10)
    holiday, worked = np.zeros((2, len(span)), bool)
    for year in range(span[0].year, span[-1].year + 1) if country else ():
        off_days, worked_days = _holidays_in(str(country), year)
        holiday |= np.isin(span.to_numpy("datetime64[D]"), off_days)
        worked |= np.isin(span.to_numpy("datetime64[D]"), worked_days)
    weekday = np.where(worked, 2, span.day_of_week)
    off, number = holiday | (weekday > 4), np.arange(len(span))
    before, after = np.roll(holiday, -1), np.roll(holiday, 1)
    # Where Christmas is a holiday, much work stops until the new year.
    keeps_christmas = (
        country and (_holidays_in(country, 2020)[0] == np.datetime64("2020-12-25")).any()
    )
    last_week = ((span.month == 12) & (span.day >= 24)) | (span.day_of_year == 1)
    facts = {
        name: (weekday == day) & ~(holiday & (day < 5))
        for name, day in zip(WEEKDAYS, (0, 4, 5, 6), strict=True)
    }
    facts |= {
        "holiday": holiday & (weekday < 6),
        "before_holiday": before & ~off,
        "after_holiday": after & ~off,
        "bridge_day": ~off & np.roll(off, 1) & np.roll(off, -1),
        "year_end": last_week & bool(keeps_christmas),
        "off": off,
        "days_since_holiday": np.minimum(
            number - np.maximum.accumulate(np.where(holiday, number, -9)), 8
        ),
        "days_to_holiday": np.minimum(
            np.minimum.accumulate(np.where(holiday, number, 1e9)[::-1])[::-1] - number, 8
        ),
    }
    facts["saturday"] = facts["saturday"] & ~holiday
    return pd.DataFrame(facts, span, dtype=np.float32)[10:-10]


def calendar_of(clock: pd.DatetimeIndex, country: str | None) -> pd.DataFrame:
    """`day_facts` at each time, with the angles of the day and of the year."""
    days = clock.to_numpy("datetime64[D]")
    facts = day_facts(days[[0, -1]], country).iloc[(days - days[0]).astype(int)].set_axis(clock)
    year = 2 * np.pi * (days.astype(int) % 365.2425) / 365.2425
    return facts.assign(year_angle=year, day_angle=2 * np.pi * clock.hour / 24)

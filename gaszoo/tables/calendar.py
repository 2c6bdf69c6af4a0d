"""What the local clock and a country's holidays say about each time."""

from functools import lru_cache
from typing import NamedTuple

import holidays
import numpy as np
import pandas as pd

from gaszoo.errors import InputError, suggest

WEEKDAYS = ("monday", "friday", "saturday", "sunday")
HOLIDAYS = ("holiday", "before_holiday", "after_holiday", "bridge_day", "year_end")
_MARGIN_DAYS = 10
_FAR_DAYS = 8


class _Year(NamedTuple):
    holidays: np.ndarray
    weekends: np.ndarray
    worked_weekends: np.ndarray  # in return for a holiday, as in China


@lru_cache(maxsize=256)
def _year_of(country: str, year: int) -> _Year:
    code, _, subdivision = country.strip().upper().partition("-")
    known = holidays.list_supported_countries()
    if code not in known:
        raise InputError(f"unknown country '{country}'; use an ISO code such as FR or CA-SK")
    if subdivision and subdivision not in map(str.upper, known[code]):
        raise InputError(f"unknown subdivision in '{country}'.{suggest(subdivision, known[code])}")
    spelled = next((name for name in known[code] if name.upper() == subdivision), None)
    found = holidays.country_holidays(code, subdiv=spelled, years=year)
    days = np.arange(f"{year:04}", f"{year + 1:04}", dtype="datetime64[D]").tolist()
    weekends = [day for day in days if found.is_weekend(day)]
    lists = list(found), weekends, list(found.weekend_workdays)
    return _Year(*(np.array(dates, "datetime64[D]") for dates in lists))


def _marked(span: pd.DatetimeIndex, country: str | None) -> _Year:
    """The fields of `_Year`, as masks over consecutive days."""
    if not country:
        never = np.zeros(len(span), bool)
        return _Year(never, np.asarray(span.day_of_week > 4), never)
    days = span.to_numpy("datetime64[D]")
    years = [_year_of(country, year) for year in range(span[0].year, span[-1].year + 1)]
    return _Year(*(np.isin(days, np.concatenate(dates)) for dates in zip(*years, strict=True)))


def _days_since(marked: np.ndarray) -> np.ndarray:
    number = np.arange(len(marked))
    last = np.maximum.accumulate(np.where(marked, number, -_FAR_DAYS))
    return np.minimum(number - last, _FAR_DAYS)


def _places_in_week(weekend: np.ndarray) -> np.ndarray:
    """Numbers each day as Monday (0) to Sunday (6) would be if the weekend were theirs."""
    weekend_tomorrow = np.roll(weekend, -1)
    working = np.where(weekend_tomorrow, 4, np.minimum(_days_since(weekend) - 1, 3))
    return np.where(weekend, np.where(weekend_tomorrow, 5, 6), working)


def day_facts(days: np.ndarray, country: str | None) -> pd.DataFrame:
    """For consecutive days: `WEEKDAYS`, `HOLIDAYS`, `off`, and the days to and from a holiday.

    `WEEKDAYS` name roles in the country's own week: `friday` is the last working day, and
    `sunday` the last day of the weekend. Without a country the weekend is Saturday and Sunday.
    """
    span = pd.date_range(days[0] - _MARGIN_DAYS, days[-1] + _MARGIN_DAYS)
    holiday, weekend, worked = _marked(span, country)
    weekday = np.where(worked, 2, _places_in_week(weekend))
    off = holiday | (weekday > 4)
    # Where Christmas is a holiday, much work stops until the new year.
    keeps_christmas = country and np.datetime64("2020-12-25") in _year_of(country, 2020).holidays
    last_week = ((span.month == 12) & (span.day >= 24)) | (span.day_of_year == 1)
    facts = {
        "monday": (weekday == 0) & ~holiday,
        "friday": (weekday == 4) & ~holiday,
        "saturday": (weekday == 5) & ~holiday,
        "sunday": weekday == 6,
        "holiday": holiday & (weekday < 6),
        "before_holiday": np.roll(holiday, -1) & ~off,
        "after_holiday": np.roll(holiday, 1) & ~off,
        "bridge_day": ~off & np.roll(off, 1) & np.roll(off, -1),
        "year_end": last_week & bool(keeps_christmas),
        "off": off,
        "days_since_holiday": _days_since(holiday),
        "days_to_holiday": _days_since(holiday[::-1])[::-1],
    }
    return pd.DataFrame(facts, span, dtype=np.float32)[_MARGIN_DAYS:-_MARGIN_DAYS]


def calendar_of(clock: pd.DatetimeIndex, country: str | None) -> pd.DataFrame:
    """`day_facts` at each time, with the angles of the day and of the year."""
    days = clock.to_numpy("datetime64[D]")
    facts = day_facts(days[[0, -1]], country).iloc[(days - days[0]).astype(int)].set_axis(clock)
    year = 2 * np.pi * (days.astype(int) % 365.2425) / 365.2425
    return facts.assign(year_angle=year, day_angle=2 * np.pi * clock.hour / 24)

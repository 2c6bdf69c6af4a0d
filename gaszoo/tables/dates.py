"""Text as points in time.

A general parser reads each cell by itself, so it turns day and month round in mid-column, takes
the end of "06:00-07:00" for an offset, and reverses the sign of "UTC+1". Here a column is cut into
date, clock and offset, and one order of day, month and year has to fit all of it.
"""

import re
import unicodedata

import numpy as np
import pandas as pd

from gaszoo.tables.cells import refuse_cell

# In English, German, French, Dutch, Spanish and Italian, without accents.
_MONTHS = (
    "jan(?:uary?|uari|v|vier)?|ene(?:ro)?|gen(?:naio)?",
    "feb(?:ruary?|ruari|rero|braio)?|fev(?:r|rier)?",
    "mar(?:ch|z|s|zo)?|mrz|mrt|maart",
    "apr(?:il|ile)?|avr(?:il)?|abr(?:il)?",
    "mayo?|mai|mei|mag(?:gio)?",
    "jun(?:e|i|io)?|juin|giu(?:gno)?",
    "jul(?:y|i|io)?|juil(?:let)?|lug(?:lio)?",
    "aug(?:ust|ustus)?|aout|ago(?:sto)?",
    "sep(?:t|tember|tembre|tiembre)?|set(?:tembre)?",
    "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?",
    "nov(?:ember|embre|iembre)?",
    "de[cz](?:ember|embre)?|dic(?:iembre|embre)?",
)
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_DATE = re.compile(
    rf"(?<![\d.])\d{{1,4}}([./-]) ?\d{{1,2}}\1 ?\d{{1,4}}|\d{{4}}年\d"
    rf"|\d(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}\.?,?[ /-]?\d\d|\b{_MONTH}\.? \d{{1,2}}\w*,? \d\d"
    rf"|^{_MONTH}\.?[ /-]\d\d(?:\d\d)?$|^(?:19|20)\d\d[-/m][01]\d$|^[01]?\d/(?:19|20)\d\d$"
    rf"|^(?:19|20)\d\d[ -]{_MONTH}$"
)
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)?)?"
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONE_HOURS |= {"mez": 1, "mesz": 2, "eet": 2, "eest": 3, "est": -5, "edt": -4, "cdt": -5}
_ZONE_HOURS |= {"mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_PARTS = (
    r"^(?P<date>.*?)(?:(?<![\d:])(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\b\.?|uhr|h\b)?"
    rf" ?\(?(?P<zone>(?:{'|'.join(_ZONE_HOURS)})\b)?"
    r" ?(?:(?P<sign>[+-])(?P<ahead_h>\d\d?)(?::?(?P<ahead_min>\d\d))?(?!\d))?\)?"
    r"(?: \(.*\)|\[.*\]|(?<=\d\d\d\d) [a-z]{3,4}$)?(?P<rest>.*))?$"
)
_WEEKDAY = r"^(?:mo|tu|we|th|fr|sa|su|di|mi|do|so|lu|me|je|ve)[a-z]*\.?,? "
_NOT_A_TIME = "is not a date and time"
_DAY = pd.Timedelta(days=1)


def looks_like_time(text: str) -> bool:
    return _DATE.search(_plain(text)) is not None


def parse_times(text: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Times with an offset come back in UTC, and times without one stay naive.

    Args:
        text: Its name and index label the place of any fault. A period stands for its start.
        dayfirst: Settles dates such as 01/02/2026.
    """
    text = text.astype("string").fillna("")
    if text.str.fullmatch(_ISO).all():
        times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        has_offset = text.str.contains(r"(?:Z|[+-]\d\d:\d\d)$")
        if times.notna().all():
            return _with_or_without_zone(text, times.dt.tz_localize(None), has_offset)
    parts = _period_starts(_with_colons(text.map(_plain).astype("string"))).str.extract(_PARTS)
    dates = (parts["date"] + " " + parts["rest"].fillna("")).fillna("")
    first_seen = ~dates.duplicated().to_numpy()
    days = _days(text[first_seen], dates[first_seen], dayfirst)
    local = days.to_numpy()[dates.factorize()[0]] + _clocks(text, parts)
    ahead_h = _hours_ahead(text, parts)
    times = local - pd.to_timedelta((60 * ahead_h.fillna(0)).round(), "min")
    return _with_or_without_zone(text, times.dt.as_unit("us"), ahead_h.notna())


def _with_or_without_zone(
    text: pd.Series, times: pd.Series, has_offset: pd.Series
) -> pd.DatetimeIndex:
    cause = "and the first row must both have a UTC offset, or neither"
    refuse_cell(text, has_offset != has_offset.iloc[0], cause)
    return pd.DatetimeIndex(times).tz_localize("UTC" if has_offset.iloc[0] else None)


def _plain(text: str) -> str:
    """Lower case, with single spaces and no accents."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = text.replace("\u2013", " - ").replace("\u2212", "-")
    return " ".join(text.lower().split())


def _with_colons(text: pd.Series) -> pd.Series:
    """Clocks such as 06h30, 06.30, T0630 and 6 pm, with a colon."""
    for spelling, usual in (
        (r"^(\d{8})[t ]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1 \2:\3:\4\5"),
        (r"^(\d{8})[t ]?(\d\d)(\d\d)(\D|$)", r"\1 \2:\3:00\4"),
        (r"^(\d{8})t?(\d\d)$", r"\1 \2:00"),
        (r"(\d)h(\d\d)", r"\1:\2"),
        (r"(\d\d \d\d?)\.(\d\d)\.(\d\d(?:\.\d+)?(?: [ap]m)?)$", r"\1:\2:\3"),
        (r"(\d\d \d\d?)\.(\d\d)$", r"\1:\2"),
        (r"( \d\d?) ?([ap]m|h)$", r"\1:00 \2"),
        (r"^(\d+[./-]\d+[./-]\d+[t ]\d\d?)(?: ?- ?\d\d?)?$", r"\1:00"),
    ):
        text = text.str.replace(spelling, usual, regex=True)
    return text


def _period_starts(text: pd.Series) -> pd.Series:
    """Without the end of each period, but with an offset that follows that end."""
    clock = r"\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
    date = r"\d+[./-]\d+[./-]\d+"
    until = r"(?: - | to | bis | a |/)"
    text = text.str.replace(rf"^({date}){until}{date}$", r"\1", regex=True)
    # An offset on both ends is the start's own.
    text = text.str.replace(rf"(:\d\d(?:z|[+-]\d\d:\d\d)){until}{date}.*", r"\1", regex=True)
    text = text.str.replace(rf"({clock}){until}(?:{date}[t ])?{clock}", r"\1", regex=True)
    text = text.str.replace(r"(:\d\d)-\d\d:\d\d:\d\d", r"\1", regex=True)
    joined = r"[t ](\d\d?):(\d\d)(?: ?[ap]m)?-(\d\d?):(\d\d)(?: ?[ap]m)?"
    if text.str.contains(joined.replace("(\\", "(?:\\")).all() and _are_periods(text, joined):
        return text.str.replace(rf"({clock})-{clock}", r"\1", regex=True)
    return text


def _are_periods(text: pd.Series, joined: str) -> bool:
    """Whether 06:00-07:00 is an hour, and not six o'clock at an offset of seven hours."""
    numbers = text.str.extract(joined).astype(int)
    start_min = 60 * numbers[0] + numbers[1]
    end_min = 60 * numbers[2] + numbers[3]
    lengths_min = (end_min - start_min) % (24 * 60)
    if end_min.nunique() > 2 or end_min.max() > 12 * 60:
        return True
    if lengths_min.nunique() > 1:
        return False
    is_iso = text.str.match(r"\d{4}-").all()
    is_gas_day = lengths_min.iloc[0] == 0 and not text.str.contains(r"\dt\d").any()
    return bool(end_min.nunique() > 1 or not is_iso or is_gas_day)


def _clocks(text: pd.Series, parts: pd.DataFrame) -> pd.Series:
    """The time since midnight. 24:00 is the end of its day."""
    hour = parts["hour"].fillna("0").astype(int)
    minute = parts["minute"].fillna("0").astype(int)
    second = parts["second"].fillna("0").str.replace(",", ".").astype(float)
    half = parts["half"].fillna("")
    refuse_cell(text, (half == "a") & (hour > 12), _NOT_A_TIME)
    hour = hour.where(half == "", hour % 12 + 12 * (half == "p").astype(int))
    seconds = 3600 * hour + 60 * minute + second
    refuse_cell(text, (minute > 59) | (second >= 61) | (seconds > 86400), _NOT_A_TIME)
    return pd.to_timedelta((1e6 * seconds).round().astype("int64"), "us")


def _hours_ahead(text: pd.Series, parts: pd.DataFrame) -> pd.Series:
    """Of UTC, or NaN where the text does not say."""
    hours = parts["ahead_h"].astype(float) + parts["ahead_min"].astype(float).fillna(0) / 60
    refuse_cell(text, hours > 14, _NOT_A_TIME)
    hours = hours.mask(parts["sign"].fillna("") == "-", -hours)
    return hours.fillna(parts["zone"].map(_ZONE_HOURS).astype(float))


def _days(text: pd.Series, dates: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Midnight of each distinct date."""
    dates = dates.str.replace(r"(\d)t $|,? (?:at|um) +$", r"\1", regex=True).str.strip(" ,_-")
    dates = dates.str.replace(_WEEKDAY, "", regex=True)
    known = pd.to_datetime(dates.map(_year_first), format="%Y %m %d", errors="coerce")
    _refuse_missing_years(text, dates, known)
    numbers = dates.str.extract(r"^(\d\d?)([./-]) ?(\d\d?)[./-] ?(\d{4}|\d\d)\.?$")
    is_numeric = numbers[0].notna().to_numpy()
    refuse_cell(text, known.isna() & ~is_numeric, _NOT_A_TIME)
    if not is_numeric.any():
        return known
    days = known.to_numpy("datetime64[us]", copy=True)
    days[is_numeric] = _in_one_order(text[is_numeric], numbers[is_numeric], dayfirst)
    _refuse_turned_dates(text, pd.Series(days))
    return pd.Series(days)


def _year_first(date: str) -> str | None:
    """As "2026 1 31", if a month's name or a leading year leaves no doubt of the order."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
    date = re.sub(r"(?<=\d)(?:st|nd|rd|th|er|m(?=\d))|\b(?:of|de)\b", " ", date)
    numbers = re.findall(r"\d+", date)
    names = re.findall("[a-z]+", date)
    if not names:
        if len(numbers) == 2 and len(numbers[1]) == 4:
            numbers.reverse()
        is_dated = 1 < len(numbers) <= 3 and len(numbers[0]) == 4
        is_dated |= re.fullmatch(r"(?:19|20)\d\d", date) is not None
        return " ".join([*numbers, "1", "1"][:3]) if is_dated else None
    months = [n for n, month in enumerate(_MONTHS, 1) if re.fullmatch(month, names[0])]
    if len(names) > 1 or not months or len(numbers) not in (1, 2):
        return None
    if len(numbers[0]) == 4:
        numbers.reverse()
    day = numbers[0] if len(numbers) == 2 else "1"
    return f"{_full_year(numbers[-1])} {months[0]} {day}"


def _full_year(year: str) -> str:
    return year if len(year) != 2 else f"{19 if int(year) > 68 else 20}{year}"


def _refuse_missing_years(text: pd.Series, dates: pd.Series, days: pd.Series) -> None:
    """Jan-24 is a month only among the months next to it."""
    is_short = dates.str.fullmatch(r"[a-z]+\W*\d\d?|\d\d?\W*[a-z]+").to_numpy(bool) & days.notna()
    if is_short.any() and not days.sort_values().diff().max() <= 92 * _DAY:
        refuse_cell(text, is_short, "has no year")


def _in_one_order(text: pd.Series, numbers: pd.DataFrame, dayfirst: bool | None) -> pd.Series:
    """Dates of three numbers that do not start with a year of four digits."""
    first, mark, second, last = (numbers[part] for part in range(4))

    def dated(year: pd.Series, month: pd.Series, day: pd.Series) -> pd.Series:
        spelled = year.map(_full_year) + " " + month + " " + day
        return pd.to_datetime(spelled, format="%Y %m %d", errors="coerce")

    by_day = dated(last, second, first)
    by_month = dated(last, first, second)
    by_year = dated(first, second, last)
    if by_year.notna().all():
        span = by_year.max() - by_year.min()
        spans = [days.max() - days.min() for days in (by_day, by_month) if days.notna().all()]
        if not spans and (mark == "-").all():
            return by_year
        is_lone = len(text) == 1 and mark.iloc[0] == "-" and dayfirst is None
        if spans and (span < min(spans) or is_lone):
            cause = "is ambiguous: its year could be first or last; write dates as 2026-01-31"
            refuse_cell(text, by_year.notna(), cause)
    refuse_cell(text, by_day.isna() & by_month.isna(), _NOT_A_TIME)
    if by_day.isna().any() and by_month.isna().any():
        later = max(by_day.isna(), by_month.isna(), key=np.argmax)
        refuse_cell(text, later, "turns the order round: it mixes day-first and month-first dates")
    if dayfirst is not None:
        days = by_day if dayfirst else by_month
        refuse_cell(text, days.isna(), f"has its day and month against dayfirst={dayfirst}")
        return days
    if by_day.isna().any():
        return by_month
    if by_month.notna().all() and not (mark == ".").all():
        refuse_cell(
            text,
            by_day != by_month,
            "could be day first or month first; write dates as 2026-01-31, or pass "
            "dayfirst=True or False (--dayfirst, --no-dayfirst)",
        )
    return by_day


def _refuse_turned_dates(text: pd.Series, days: pd.Series) -> None:
    """A spreadsheet set to another country turns round the dates that it can, up to the 12th.

    Such a column leaps by months, where turning some dates back makes it run from day to day.
    """
    if not (days.dt.day > 12).any() or not days.sort_values().diff().max() > 4 * _DAY:
        return
    turned = pd.to_datetime(days.dt.strftime("%Y %d %m"), format="%Y %m %d", errors="coerce")
    readings = days, turned.fillna(days)
    steps = [(now - before.shift()).abs() for now in readings for before in readings]
    is_next_day = pd.concat(steps, axis=1).min(axis=1) <= _DAY
    if is_next_day.iloc[1:].mean() >= 0.8:
        refuse_cell(
            text,
            is_next_day & (steps[0] > 20 * _DAY),
            "and the date before it differ in order: it mixes day-first and month-first dates",
        )

"""Times as files spell them."""

import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_tables import read

import gaszoo
from gaszoo.tables.dates import parse_times


def times_of(tmp_path, stamps, **options):
    rows = "".join(f'"{stamp}",{n}\n' for n, stamp in enumerate(stamps))
    return read(tmp_path, "time,a\n" + rows, **options).index


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        ("2026-01-13 06:00:00 UTC+01:00", "2026-01-13 05:00Z"),
        ("2026-01-13 06:00 GMT-5", "2026-01-13 11:00Z"),
        ("2026-01-13 06:00 (UTC+05:30)", "2026-01-13 00:30Z"),
        ("Tue Jan 13 2026 06:00:00 GMT+0100 (Central European Time)", "2026-01-13 05:00Z"),
        ("Tue Jan 13 06:00:00 CET 2026", "2026-01-13 05:00Z"),
        ("Tue, 13 Jan 2026 06:00:00 GMT", "2026-01-13 06:00Z"),
        ("2026-01-13 06:00:00 +0100 CET", "2026-01-13 05:00Z"),
        ("2026-01-13T06:00:00+01:00[Europe/Paris]", "2026-01-13 05:00Z"),
        ("13-JAN-26 06.30.00.000000 PM", "2026-01-13 18:30"),
        ("2026-01-13T06:00-07:00", "2026-01-13 13:00Z"),
        ("2026-01-13T06:00:00.250+0100", "2026-01-13 05:00:00.25Z"),
        ("2026-01-13T06:00Z/2026-01-13T07:00Z", "2026-01-13 06:00Z"),
        ("13.01.2026 06:00-07:00", "2026-01-13 06:00"),
        ("2026-01-13 06:00 - 07:00", "2026-01-13 06:00"),
        ("2026-01-13 06:00:00-07:00:00", "2026-01-13 06:00"),
        ("13.01.2026 23:00 - 14.01.2026 00:00 (CET)", "2026-01-13 22:00Z"),
        ("13.01.2026 - 14.01.2026", "2026-01-13"),
        ("13.01.2026 24:00", "2026-01-14"),
        ("13.1.2026 6.30", "2026-01-13 06:30"),
        ("13/01/2026 06h30", "2026-01-13 06:30"),
        ("1/13/26 12:30 AM", "2026-01-13 00:30"),
        ("January 13th, 2026 at 6 PM", "2026-01-13 18:00"),
        ("13-JAN-26", "2026-01-13"),
        ("13. März 2026", "2026-03-13"),
        ("vendredi 13 février 2026", "2026-02-13"),
        ("Mar 2026", "2026-03-01"),
        ("2026-03", "2026-03-01"),
        ("202601130630", "2026-01-13 06:30"),
        ("2026/1/2 6:30", "2026-01-02 06:30"),
        ("1768284000", "2026-01-13 06:00Z"),
    ],
)
def test_spellings(tmp_path, stamp, expected):
    assert times_of(tmp_path, [stamp])[0] == pd.Timestamp(expected)


@given(
    st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2040, 1, 1)),
    st.sampled_from(["%d.%m.%Y", "%d/%m/%Y", "%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%b %d, %Y"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%S"]),
)
def test_written_times_read_back(start, date, clock):
    times = pd.date_range(start.replace(microsecond=0), periods=40, freq="17h")
    assert list(parse_times(pd.Series(times.strftime(date + clock)), dayfirst=True)) == list(times)


def test_an_offset_that_changes_with_the_clocks_is_no_period(tmp_path):
    times = times_of(tmp_path, ["2026-11-01 01:00-07:00", "2026-11-01 01:00-08:00"])
    assert times.hour.tolist() == [8, 9]
    assert times_of(tmp_path, ["2026-01-13 06:00-07:00", "2026-01-13 07:00-08:00"]).hour[0] == 6


TURNED = [f"01/{day:02}/2026" for day in range(1, 13)] + ["13/01/2026", "14/01/2026"]


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        (["13/01/2026", "01/14/2026"], {"dayfirst": True}, "line 3.*mixes day-first"),
        (["01/12/2026", "01/13/2026"], {"dayfirst": True}, "line 3.*against dayfirst"),
        (TURNED, {}, "line 3.*mixes day-first"),
        (TURNED, {"dayfirst": True}, "line 3.*mixes day-first"),
        (["2026-11-01", "2026-12-01", "13/01/2026"], {}, "mixes day-first"),
        (["26-01-12", "26-01-13", "26-01-14"], {}, "ambiguous"),
        (["Jan 13", "Jan 14"], {}, "has no year"),
        (["2026-01-13", "today"], {}, "'today' is not a date"),
        (["2026-01-13 06:00 XYZ"], {}, "is not a date"),
        (["2026-01-01", "2062-01-02", "2026-01-03"], {}, "line 3.*year mistyped"),
        (["2026-01-01", "2026-01-02", "2025-01-03", "2026-01-04"], {}, "line 4.*year mistyped"),
    ],
)
def test_refused(tmp_path, stamps, options, message):
    with pytest.raises(gaszoo.InputError, match=message):
        times_of(tmp_path, stamps, **options)


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2024-01-01", periods=20).append(pd.date_range("2026-01-01", periods=20)),
        pd.date_range("2024-01-01", periods=30, freq="MS"),
        pd.date_range("2026-01-13", "2026-02-01"),
        pd.bdate_range("2026-01-01", "2026-12-31"),
    ],
)
@pytest.mark.parametrize("order", [list, sorted])
def test_sound_dates_raise_no_alarm(tmp_path, days, order):
    assert list(times_of(tmp_path, order(days.strftime("%d/%m/%Y")), dayfirst=True)) == list(days)


@pytest.mark.parametrize(
    ("header", "row", "time"),
    [
        ("Van datum;Van tijdstip;Tot datum;Tot tijdstip", "{d};{h}:00;{d};{e}:00", None),
        ("Van datum;Van tijdstip;Tot datum;Tot tijdstip", "{d};{h}:00;{d};{e}:00", "Van datum"),
        ("End time;End date;Start time;Start date", "{e}:00;{d};{h}:00;{d}", "Start time"),
        ("Date;Time", "{d};{h}:00-{e}:00", None),
        ("Date;Time", "{d};{h}:00", "date"),
        ("Date;From;To", "{d};{h}:00;{e}:00", None),
        ("Date;Hour", "{d};{h}", None),
        ("Date;Time", "{d};{h}00", None),
        ("Date;Period", "{d};{h} - {e}", None),
        ("Date;Hour ending", "{d};{e}", None),
        ("Gas day;periodFrom", "{d};{d} {h}:00", None),
        ("Year;Month;Day;Hour", "2024;1;15;{h}", None),
    ],
)
def test_dates_and_clocks_in_separate_columns(tmp_path, header, row, time):
    rows = [row.format(d="15.01.2024", h=f"{h:02}", e=f"{h + 1:02}") + f";{h},5" for h in (6, 7, 8)]
    table = read(tmp_path, "\n".join([f"{header};Volume", *rows]), time=time)
    assert list(table.index) == list(pd.date_range("2024-01-15 06:00", periods=3, freq="h"))
    assert table["Volume"].tolist() == [6.5, 7.5, 8.5]


def test_a_gas_days_hours_after_midnight_are_on_the_next_date(tmp_path):
    times = pd.date_range("2026-01-13 06:00", periods=48, freq="h")
    rows = [f"{time - pd.Timedelta(hours=6):%Y-%m-%d},{time:%H:%M},1" for time in times]
    assert list(read(tmp_path, "\n".join(["Gas day,Hour,a", *rows])).index) == list(times)


def test_a_header_that_says_utc_is_believed_over_the_local_zone(tmp_path):
    table = read(tmp_path, "time (UTC),a\n2026-01-13 06:00,1\n", timezone="Europe/Paris")
    assert table.index[0] == pd.Timestamp("2026-01-13 06:00Z")

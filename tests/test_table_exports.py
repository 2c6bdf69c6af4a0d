"""Tables as operators and historians publish them."""

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe, schedule
from test_tables import read

import gaszoo
from gaszoo.tables import large


@pytest.mark.parametrize(
    ("file", "time", "column", "value"),
    [
        ("NCG_historic.csv", "2011-04-02", "HGasSLPsyn", 205896072),
        ("THE_demand.csv", "2021-10-02 06:00", "rlMoT_L_Gas", 2228264),
        ("THE_imbalance_prices_decimal_comma.csv", "2022-11-27", "VHP-Index (EUR/MWh)", 121.338),
        ("france_demand_2024.xls", "2024-01-08", "Average temperature (°C)", -0.9),
        ("Donnees_informatives_PCE_DAILY.xlsx", "2020-11-25", "Energie consommée (kWh)", 76),
        ("nationalgas_calorific_values.csv", "2022-03-30", "Calorific Value, LDZ(NO)", 40.3),
        (
            "nationalgas_mixed_items_2022-10.csv",
            "2022-10-30",
            "Aggregate LNG Importations - Daily Flow",
            35.5942,
        ),
        (
            "nationalgas_mixed_items_2022-10.csv",
            "2022-10-30 23:00:15",
            "System Entry Flows, National, Physical",
            238.941851,
        ),
    ],
)
def test_operators_exports(data, file, time, column, value):
    assert gaszoo.read_table(data / "exports" / file).loc[
        pd.Timestamp(time), column
    ] == pytest.approx(value)


def test_a_historians_export_across_the_clock_change(tmp_path):
    clock = ["01:30", "02:30", "02:10", "03:00"]
    rows = [
        f"25.10.2026 {t};{tag};{n},5;{unit};Good"
        for n, t in enumerate(clock)
        for tag, unit in (("PT1", "barg"), ("FT1", "Nm³/h"))
    ]
    text = (
        "Export\nTimestamp;Tag Name;Value;Unit;Quality\n"
        + "\n".join(rows[::-1])
        + "\nEnd of report\n"
    )
    text = text.replace("3,5;barg;Good", "3,5;barg;Bad").replace("0,5;Nm", "I/O Timeout;Nm")
    table = read(tmp_path, text, timezone="Europe/Berlin", tags={"PT1": "a.pressure_barg"})
    assert table.index.tz_convert("UTC").strftime("%H:%M").tolist() == [
        "23:30",
        "00:30",
        "01:10",
        "02:00",
    ]
    np.testing.assert_array_equal(
        table[["a.pressure_barg", "FT1 (Nm³/h)"]].T,
        [[0.5, 1.5, 2.5, np.nan], [np.nan, 1.5, 2.5, 3.5]],
    )


def test_units_in_headers_or_under_them(tmp_path):
    net = network(pipe("p", "s", "u"))
    clean = gaszoo.simulate(net, schedule({"s.set_pressure_barg": 49, "u.demand_nm3_h": 1e5})).iloc[
        0, 2:
    ]
    for header in (
        "time,S.Set Pressure [bar(g)],u.demand (Nm³/h)",
        "time,s.set_pressure,u.demand\n,barg,Nm3/h",
    ):
        np.testing.assert_allclose(
            gaszoo.simulate(net, read(tmp_path, f"{header}\n2026-01-01,49,100000\n")).iloc[0, 2:],
            clean,
        )


@pytest.mark.parametrize(
    ("text", "option", "values"),
    [
        ("time,a\n2026-01-01,1\n2026-01-01,2\n2026-01-02,3\n", {"duplicates": "last"}, [2, 3]),
        ("time;a\n2026-01-01;1.234\n2026-01-02;2.500\n", {"decimal": ","}, [1234, 2500]),
        (
            "read,sent,a\n2026-01-01,2026-01-03,1\n2026-01-02,2026-01-03,2\n",
            {"time": "read"},
            [1, 2],
        ),
        ("time,a\n01/02/2026,1\n02/01/2026,2\n", {"dayfirst": True}, [2, 1]),
        ("time,a\n2026-10-25 02:00,1\n2026-10-25 02:00,2\n", {"timezone": "Europe/Paris"}, [1, 2]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, text, option, values):
    with pytest.raises(gaszoo.InputError, match=f"{next(iter(option))}="):
        read(tmp_path, text)
    assert read(tmp_path, text, **option)["a"].tolist() == values


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
        {"index_label": ""},
        {"lineterminator": "\r\n"},
        {"lineterminator": ",\n"},
    ],
)
def test_large_files_read_as_small_ones_do(tmp_path, monkeypatch, style):
    table = pd.DataFrame(
        np.random.default_rng(0).normal(0, 500, (9000, 3)).round(4),
        pd.date_range("2026", periods=9000, freq="h"),
    )
    text = "A title\n" + table.mask(table > 900).assign(note="ok").rename_axis("time").to_csv(
        **style
    )
    monkeypatch.setattr(large, "_BLOCK_BYTES", 50_000)
    fast = read(tmp_path, text)
    assert (
        large.read_large(tmp_path / "t.csv", lambda row, _: len(row) > 1, None, str.isupper)
        is not None
    )
    monkeypatch.setattr(large, "LARGE_BYTES", 1e12)
    pd.testing.assert_frame_equal(fast, read(tmp_path, text), check_dtype=False)


def test_a_large_file_keeps_tags_and_dates_that_look_like_numbers(tmp_path):
    days = pd.date_range("2000", periods=8000)
    rows = "".join(f"{day:%Y%m%d},{tag},1.5\n" for day in days for tag in ("007", "008"))
    table = read(tmp_path, "date,tag,value\n" + rows)
    assert list(table) == ["007", "008"]
    assert list(table.index) == list(days)


def test_amounts_with_their_unit_in_the_next_column_are_summed(data):
    daily = gaszoo.read_table(data / "exports" / "NCG_historic.csv")["HGasSLPsyn"]
    weekly = gaszoo.read_table(data / "exports" / "NCG_historic.csv", step="7d")["HGasSLPsyn"]
    assert weekly.iloc[0] == daily.iloc[:7].sum()

"""Numbers, state words, series that share a time, and longer steps."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from builders import network, pipe, schedule
from test_tables import read

import gaszoo
from gaszoo.tables.cells import to_numbers

NAN = np.nan


def wide(columns, freq="15min"):
    table = pd.DataFrame(columns)
    return table.set_axis(pd.date_range("2026-01-13", periods=len(table), freq=freq, name="time"))


def as_csv(table, shape):
    if shape == "wide":
        return table.to_csv()
    return table.melt(var_name="tag", ignore_index=False).dropna().to_csv()


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_keep_their_value_beside_text(tmp_path, decimal):
    book = openpyxl.Workbook()
    for row in (["time", "a"], ["2026-01-01", 52.125], ["2026-01-02", "52,5"], ["2026-01-03", 7]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = gaszoo.read_table(tmp_path / "t.xlsx", decimal=decimal)
    assert table["a"].tolist() == [52.125, 52.5, 7]


def test_a_cover_sheet_is_passed_over_and_a_second_table_is_pointed_out(tmp_path):
    def read_sheets(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
            for name, table in sheets.items():
                table.to_excel(book, sheet_name=name)
        return gaszoo.read_table(tmp_path / "t.xlsx")["a"].tolist()

    cover = pd.DataFrame(index=["Exported on 2026-02-01"])
    assert read_sheets(cover=cover, data=wide({"a": [1, 2]})) == [1, 2]
    with pytest.warns(UserWarning, match="February has the same columns"):
        assert read_sheets(January=wide({"a": [1, 2]}), February=wide({"a": [3, 4]})) == [1, 2]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("time;a\n2026-01-01;1,204,118\n2026-01-02;998,410\n", [1204118, 998410]),
        ("time;a\n2026-01-01;1.204.118\n2026-01-02;998.410\n", [1204118, 998410]),
        ("time a\n2026-01-01 06:00 1.5\n2026-01-01 07:00 2\n", [1.5, 2]),
        ("My export\ndate  time  a\n2026-01-01  06:00  1,5\n2026-01-01  07:00  2,5\n", [1.5, 2.5]),
        ("Gas day      a\n13 Jan 2026  1.5\n14 Jan 2026  2\n", [1.5, 2]),
        ("time,b,b,a\n2026-01-01,5,5,1\n2026-01-02,6,6,2\n", [1, 2]),
        ("time,b,Unit,a,Unit\n2026-01-01,5,bar,1,kWh\n", [1]),
        ("time,a\n2026-01-01,1\ntime,a\n2026-01-02,2\n", [1, 2]),
        ("Meter,12\nExported,2026-02-01\ntime,a\n2026-01-01,1\n2026-01-02,2\n", [1, 2]),
        ("Use in the region\nMonth,a\nFeb-24,2\nJan-24,1\n", [1, 2]),
        ("time,a,Quality\n2026-01-01,1,Good\n2026-01-01,0,Bad\n", [1]),
        ("time,b,a\n2026-01-01,5,\n2026-01-01,,1\n", [1]),
        ("time,updated,a\n2026-01-01,2026-01-05,1\n2026-01-01,2026-01-03,2\n", [1]),
    ],
)
def test_read_rightly(tmp_path, text, values):
    assert read(tmp_path, text)["a"].tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-01-01,1\n2026-01-02,2\n", "put a row of names above"),
        ("time,tag,value\n2026-01-01,a,1\n2026-01-02,,2\n", "line 3.*is no tag"),
        ("time a b\n2026-01-01 1 2\n2026-01-02 3\n", "line 3 has 2 cells"),
        ('time,a,b\n2026-01-01,52.125,"1,2"\n', "decimal="),
        ("time,a,unit\n2026-01-01,900,kWh\n2026-01-02,1,MWh\n", "line 3.*changes the unit of a"),
        ("time,updated,a\n2026-01-01,2026-01-05,1\n2026-01-01,2026-01-05,2\n", "appears twice"),
        ("time,updated,a\n2026-10-25 02:00,2026-11-01,1\n2026-10-25 02:00,2026-11-02,2\n", "zone"),
    ],
)
def test_refused(tmp_path, text, message):
    with pytest.raises(gaszoo.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("duplicates", [None, "last"])
@pytest.mark.parametrize(("first", "second"), [("North", "South"), ("101", "102")])
def test_stacked_series_are_never_taken_for_revisions(tmp_path, duplicates, first, second):
    text = "period_from,period_to,updated,site,flow_kwh\n" + "".join(
        f"2026-01-0{day},2026-01-0{day + 1},2026-02-0{n + 1},{site},{10 * n + day}\n"
        for day in (1, 2)
        for n, site in enumerate((first, second))
    )
    with pytest.raises(gaszoo.InputError, match="tag='site' and value='flow_kwh'"):
        read(tmp_path, text, duplicates=duplicates)
    table = read(tmp_path, text, tag="site", value="flow_kwh")
    assert table.to_dict("list") == {first: [1, 2], second: [11, 12]}
    assert list(read(tmp_path, text, tag="site")) == [f"{first}.flow_kwh", f"{second}.flow_kwh"]


def test_a_series_may_need_two_columns_to_name_it(tmp_path):
    text = (
        "time,point,direction,status,last_update,value\n"
        "2026-01-01,North,entry,final,2026-02-01,5\n"
        "2026-01-01,North,entry,early,2026-01-02,4\n"
        "2026-01-01,North,exit,final,2026-02-02,0\n"
    )
    with pytest.raises(gaszoo.InputError, match="tag='point,direction'"):
        read(tmp_path, text)
    table = read(tmp_path, text, tag="point,direction")
    assert table.to_dict("list") == {"North entry": [5], "North exit": [0]}


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_state_words(tmp_path, shape):
    table = wide({"c.running": ["Running", "Tripped", "1", "Stop"], "XV1": ["Open", "Shut"] * 2})
    table["v.open"] = ["OPEN", "I/O Timeout", "CLOSE", "Closed"]
    found = read(tmp_path, as_csv(table, shape))
    np.testing.assert_array_equal(found[list(table)].T, [[1, 0, 1, 0]] * 2 + [[1, NAN, 0, 0]])


@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize("words", [["Open", "Travel"], ["1", "Travel"], ["Travel", "Travel"]])
def test_an_unknown_state_is_refused(tmp_path, shape, words):
    with pytest.raises(gaszoo.InputError, match=r"line \d.*'Travel' is not a known state"):
        read(tmp_path, as_csv(wide({"XV1": words}), shape), tags={"XV1": "v.open"})


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_a_state_is_no_measurement_and_notes_stay_text(tmp_path, shape):
    with pytest.raises(gaszoo.InputError, match="'Off'"):
        read(tmp_path, as_csv(wide({"a.pressure_bar": ["50", "Off", "51"]}), shape))
    table = read(tmp_path, as_csv(wide({"a": [1, 2], "mode": ["Auto", "Manual"]}), shape))
    assert table["mode"].tolist() == ["Auto", "Manual"]


def test_state_words_in_a_dataframe():
    valve = {"id": "v", "kind": "valve", "from": "s", "to": "u"}
    net = network(pipe("p", "s", "u"), valve)
    commands = {"s.set_pressure_bar": 50, "u.demand_kg_s": 20}
    numbers = schedule(commands | {"v.open": [1, 0, 0]})
    words = numbers.assign(**{"v.open": ["Open", "Shut", False]})
    pd.testing.assert_series_equal(
        *(gaszoo.simulate(net, table)["v.flow_kg_s"] for table in (numbers, words))
    )
    with pytest.raises(gaszoo.InputError, match="'Ajar' is not a known state"):
        to_numbers(pd.Series(["Open", "Ajar"], name="v.open"))


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_steps_sum_amounts_and_average_the_rest(tmp_path, shape):
    amounts = ["u.demand_kwh", "Energy (TJ)", "u.demand_nm3", "Use (therms)"]
    others = ["u.demand_kwh_h", "Price (EUR/MWh)", "u.calorific_value_kwh_m3", "p.linepack_kg"]
    table = wide({name: np.arange(1.0, 9) for name in [*amounts, *others, "Flow (Nm³/h)"]})
    found = read(tmp_path, as_csv(table, shape), step="1h")
    for name in table:
        assert found[name].tolist() == ([10, 26] if name in amounts else [2.5, 6.5]), name


def test_a_step_that_lacks_an_amount_is_blank(tmp_path):
    table = wide({"u.demand_kwh": [2, 2, 2, 2, 2, NAN, 2, 2, 2, 2, 2, 2, 2]})
    found = read(tmp_path, table.to_csv(), step="1h")
    np.testing.assert_array_equal(found["u.demand_kwh"], [8, NAN, 8, NAN])
    with pytest.raises(gaszoo.InputError, match="every 15 min"):
        read(tmp_path, table.to_csv(), step="20min")


def test_days_follow_the_local_clock(tmp_path):
    times = pd.date_range("2026-03-28", periods=71, freq="h", tz="Europe/Paris", name="time")
    text = pd.DataFrame({"u.demand_kwh": 2.0}, times).to_csv()
    found = read(tmp_path, text, step="1D", timezone="Europe/Paris")
    assert found["u.demand_kwh"].tolist() == [48, 46, 48]
    assert not found.index.hour.any()


@pytest.mark.parametrize("shape", ["wide", "long"])
def test_steps_keep_the_switch_and_the_set_point_in_force(tmp_path, shape):
    table = wide(
        {
            "c.running": [1, 1, 0] + [NAN] * 12 + [1],
            "s.set_pressure_bar": [50, NAN, NAN, NAN, NAN, 70, NAN, 60] + [NAN] * 8,
            "u.pressure_bar": 40.0,
        }
    )
    found = read(tmp_path, as_csv(table, shape), step="1h")
    assert found["c.running"].tolist() == [1, 0, 0, 1]
    np.testing.assert_array_equal(found["s.set_pressure_bar"], [50, 50, 60, NAN])

import sys

import numpy as np
import pandas as pd
import pytest

import gaszoo

EXPECTED = pd.DataFrame(
    {"a.demand_kg_s": [1234.5, np.nan], "v.open": [1.0, 0.0]},
    pd.DatetimeIndex(["2026-01-13 06:00", "2026-01-13 06:30"], name="time"),
)


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return gaszoo.read_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "time,a.demand_kg_s,v.open\n-,kg/s,-\n46035.25,1234.5 kg/s,1\n46035.2708333,#DIV/0!,0\n",
        "time,a.demand_kg_s,v.open\n2026-01-13 06:00,1234.5,1\n2026-01-13T06:30:00,,0\n",
        "Export\n\nTime;a.demand_kg_s;v.open\n"
        "13.01.2026 06:30;n/a;0\n;;\n13.01.2026 06:00;1.234,5;1\n",
        "When,a.demand_kg_s,v.open\r\n"
        '1/13/2026 6:00 AM,"1,234.5",TRUE\r\n1/13/2026 6:30 AM,,FALSE\r\n',
        "date\ttime\ta.demand_kg_s\tv.open\n"
        "13 Jan 2026\t06:00\t1 234.5\t1\n13 Jan 2026\t06:30\t\t0\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), EXPECTED, check_index_type=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,a\n01/02/2026,1\n", "line 2, column time: '01/02/2026' could be day first"),
        ("time,a\n2026-01-01,1\nsoon,2\n", "line 3, column time: 'soon' is not a date"),
        ("time,a\n2026-01-01,1\n2026-01-01,2\n", "2026-01-01 00:00:00 appears twice"),
        (
            "time,a\n2026-01-01,1\n2026-01-02,2\n2026-01-03,x\n",
            "line 4, column a: 'x' is not a number",
        ),
        ("time,a\n2026-01-01 00:00Z,1\n2026-01-02 00:00,2\n", "both have a UTC offset"),
        ("time,a,a\n2026-01-01,1,2\n", "column a appears twice"),
        ("time,a\n", "no rows"),
        ("a,b\n1,2\n", "none of a, b holds times"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(gaszoo.InputError, match=f"t.csv: .*{message}"):
        read(tmp_path, text)


def test_local_times_cross_the_autumn_clock_change(tmp_path):
    rows = "".join(f"2026-10-25 0{hour}:00,1\n" for hour in (1, 2, 2, 3))
    table = read(tmp_path, "time,a\n" + rows, timezone="Europe/Paris")
    assert (np.diff(table.index) == pd.Timedelta(hours=1)).all()


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_written_tables_read_back(tmp_path, ending):
    table = EXPECTED.tz_localize("UTC").rename(columns={"v.open": "=v.open"})
    gaszoo.write_table(table, tmp_path / f"t.{ending}")
    pd.testing.assert_frame_equal(
        gaszoo.read_table(tmp_path / f"t.{ending}"), table, check_index_type=False
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_full_disk_leaves_the_old_file(tmp_path, ending):
    import resource

    (tmp_path / f"t.{ending}").write_text("old")
    table = pd.DataFrame(
        np.random.default_rng(0).random((500, 3)), pd.date_range("2026", periods=500), list("abc")
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(gaszoo.InputError, match="cannot write it"):
            gaszoo.write_table(table, tmp_path / f"t.{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

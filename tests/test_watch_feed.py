"""Exports as they really arrive: growing, cut short, damaged, late, and in parts."""

import os
import time

import pandas as pd
import pytest
from builders import network, pipe

import gaszoo
from gaszoo.operations.watch.feed import Feed

LINE = network(pipe("p", "s", "u"))
HEADER = "time,s.set_pressure_bar,u.demand_kg_s,u.pressure_bar\n"
START = pd.Timestamp("2026-01-05")


def line(row):
    return f"{START + pd.Timedelta(minutes=30 * row)},50,10,{40 + row / 1000}\n"


def lines(start, stop):
    return "".join(map(line, range(start, stop)))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def feed_of(source, **reading):
    return Feed(source, LINE, reading, [])


def test_a_file_cut_at_any_byte_gives_only_whole_rows_and_loses_none(tmp_path):
    path = tmp_path / "log.csv"
    feed = feed_of(path)
    text = HEADER + lines(1, 4)
    for written, character in enumerate(text, 1):
        append(path, character)
        feed.poll()
        assert len(feed.rows) == max(text[:written].count("\n") - 1, 0)
    pd.testing.assert_frame_equal(feed.rows, gaszoo.read_table(path).astype(float))
    assert feed.problems() == []


@pytest.mark.parametrize(("cut", "rows"), [(1, 4), (12, 3)])
def test_a_last_line_without_its_end_counts_once_quiet_if_it_has_every_cell(tmp_path, cut, rows):
    path = tmp_path / "log.csv"
    path.write_text((HEADER + lines(1, 5))[:-cut])
    feed = feed_of(path)
    feed.poll()
    assert len(feed.rows) == 3 and "half-written" in feed.problems()[0]
    os.utime(path, (time.time() - 100,) * 2)
    feed.poll()
    assert len(feed.rows) == rows


@pytest.mark.parametrize(
    "bad",
    [
        "2026-01-05 02:10:00,50,abc,40\n",
        "2026-01-0\n",
        "\0\0\0\n",
        "2026-01-05 02:10:00,52026-01-05 02:20:00,50,10,40\n",
        "2062-01-05 02:10:00,50,10,40\n",
    ],
)
def test_a_bad_line_in_a_growing_file_costs_only_itself(tmp_path, bad):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + lines(0, 5) + bad)
    feed = feed_of(path)
    feed.poll()
    append(path, lines(5, 8))
    feed.poll()
    assert feed.rows["u.pressure_bar"].tolist() == [40 + row / 1000 for row in range(8)]
    assert feed.problems()[0].startswith("log.csv: skipped line 7")


def test_a_corrected_line_replaces_the_first(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + lines(0, 5) + line(4).replace("40.004", "41.5"))
    feed = feed_of(path)
    feed.poll()
    assert feed.rows["u.pressure_bar"].tolist()[-2:] == [40.003, 41.5]
    assert "appears twice" in feed.problems()[0]


def test_a_new_line_that_spoils_the_file_in_any_other_way_is_found(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + lines(0, 5))
    feed = feed_of(path)
    feed.poll()
    append(path, line(5) + line(6).replace(",10,", ",inf,") + lines(7, 9))
    feed.poll()
    assert len(feed.rows) == 8 and "skipped line 8: column u.demand_kg_s" in feed.problems()[0]


def test_of_a_long_file_only_the_end_is_parsed_again(tmp_path, monkeypatch):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + lines(0, 2000))
    feed = feed_of(path)
    feed.poll()
    sizes = []

    def read_table(path, **keywords):
        sizes.append(path.read_text().count("\n"))
        return gaszoo.read_table(path, **keywords)

    monkeypatch.setattr("gaszoo.operations.watch.feed.read_table", read_table)
    append(path, lines(2000, 2002))
    assert feed.poll() and not feed.poll()
    assert len(sizes) == 1 and sizes[0] < 200
    pd.testing.assert_frame_equal(feed.rows, gaszoo.read_table(path).astype(float))


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("b.csv", "", "no rows|empty"),
        ("b.csv", HEADER.replace("u.dem", "town.dem") + lines(3, 5), "no element 'town'"),
        ("b.csv", "time,price\n2026-01-05 09:00,4\n2026-01-05 09:30,4\n", "none of its columns"),
        ("b.csv", HEADER + "2026-01-05 09:00+00:00,50,10,40\n", "time zone"),
        ("b.csv", HEADER + "2162-01-05 09:00,50,10,40\n", "yet to come"),
        ("b.xlsx", "PK\3\4 half a workbook", "not an .xlsx"),
        ("b.parquet", "PAR1 half a table", "not a readable Parquet"),
    ],
)
def test_a_bad_export_is_reported_and_the_others_are_read(tmp_path, name, content, why):
    feed = feed_of(tmp_path)
    for file, text in (("a.csv", HEADER + lines(0, 3)), (name, content)):
        (tmp_path / file).write_text(text)
        feed.poll()
    (tmp_path / "c.csv").write_text(HEADER + lines(3, 5))
    feed.poll()
    assert len(feed.rows) == 5
    assert pd.Series(feed.problems()).str.match(f"{name}: skipped.*(?:{why})").tolist() == [True]


def test_files_with_other_columns_are_joined_and_a_rewritten_file_adds_its_rows(tmp_path):
    feed = feed_of(tmp_path)
    (tmp_path / "flows.csv").write_text("time,u.demand_kg_s\n2026-01-05 00:00,7\n")
    feed.poll()
    (tmp_path / "pressures.csv").write_text("time;u.pressure_bar\n2026-01-05 00:00;40,5\n")
    (tmp_path / "flows.csv").write_text("time,u.demand_kg_s\n2026-01-05 00:30,8.5\n")
    feed.poll()
    assert feed.rows.fillna(0).to_numpy().tolist() == [[7, 40.5], [8.5, 0]]


@pytest.mark.parametrize("overlap", [0, 1, 2])
def test_short_exports_in_local_time_keep_both_hours_when_the_clocks_go_back(tmp_path, overlap):
    times = pd.date_range("2025-10-25 23:00", periods=8, freq="30min", tz="UTC", name="time")
    local = times.tz_convert("Europe/Paris").tz_localize(None)
    table = pd.DataFrame({"u.pressure_bar": [40.5 + row for row in range(8)]}, local)
    feed = feed_of(tmp_path, timezone="Europe/Paris")
    for row in range(8):
        table[max(row - overlap, 0) : row + 1].to_csv(tmp_path / f"{row}.csv")
        feed.poll()
    assert feed.rows.index.tolist() == times.tolist()
    assert feed.rows.to_numpy().tolist() == table.to_numpy().tolist()


def test_rows_outlive_their_file_and_a_restart(tmp_path):
    folder = tmp_path / "exports"
    folder.mkdir()
    (folder / "a.csv").write_text(HEADER + lines(0, 6))
    feed = feed_of(folder)
    feed.poll()
    feed.settle(feed.rows.index[1])
    feed.save(tmp_path / "pending.parquet")
    (folder / "a.csv").unlink()
    (folder / "late.csv").write_text(HEADER + lines(0, 2))
    again = feed_of(folder)
    again.resume(tmp_path / "pending.parquet", feed.settled)
    again.poll()
    pd.testing.assert_frame_equal(again.rows, feed.rows)
    assert len(again.rows) == 4 and "too late" in again.problems()[0]

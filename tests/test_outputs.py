"""Writing loses nothing: no input, no other sheet, no mode, no link, and no earlier network."""

import os
import shutil
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
from builders import network, pipe, schedule

import gaszoo
from gaszoo.cli.main import main
from gaszoo.files import protecting

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
TABLE = schedule({"s.set_pressure_bar": 50, "u.demand_kg_s": 10})
OLD = network(pipe("p", "s", "u"))
NEW = network(pipe("q", "s", "u2"), gas=gaszoo.Gas(temperature_c=5))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("net", "net.xlsx"):
        gaszoo.write_network(OLD, name)
    for name in ("s.csv", "o-q0.95.csv", "out/forecast.csv"):
        gaszoo.write_table(TABLE, name)
    shutil.copytree(Path(__file__).with_name("fixtures") / "model-v1", "model")
    Path("link.csv").symlink_to("s.csv")
    Path("link.png").symlink_to("s.csv")
    Path("hard.csv").hardlink_to("s.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("simulate net s.csv --output s.csv", "overwrite the input s.csv"),
        ("simulate net s.csv --output missing/../s.csv", "overwrite the input s.csv"),
        ("simulate net s.csv --output link.csv", "overwrite the input s.csv"),
        ("simulate net s.csv --output hard.csv", "overwrite the input s.csv"),
        ("simulate net s.csv --output net/links.csv", "overwrite the input net/links.csv"),
        ("simulate net.xlsx s.csv --output net.xlsx", "overwrite the input"),
        ("simulate net s.csv --output net.xlsx", "wipe the sheets nodes, links, gas"),
        ("convert net --output net/", "overwrite the input"),
        ("convert s.csv --output ./s.csv", "overwrite the input"),
        ("check s.csv --plot link.png", "overwrite the input"),
        ("forecast x --history o-q0.95.csv --quantiles 0.95 --output o.csv", "overwrite the input"),
        ("what-if x --history h.csv --schedules a.csv s.csv --output s.csv", "overwrite the input"),
        ("meter x --history out/forecast.csv --output out", "overwrite the input"),
        ("finetune model --output model", "overwrite the input"),
        ("publish model --half --output model", "overwrite the input"),
        ("catalogue model=model --output .", "overwrite the input"),
        # The model "x" does not exist, so these are refused before any work.
        ("forecast x --history s.csv --output .", "it is a folder"),
        ("forecast x --history s.csv --output o.xls", "end a table's name in"),
        ("forecast x --history s.csv --output s.csv/o.csv", "s.csv is a file"),
        ("forecast x --history s.csv --output o.csv --plot o.doc", "end a picture's name in"),
        ("finetune x --output s.csv", "s.csv is a file"),
        ("convert net --output o.xls", "a folder, or a file ending in .xlsx"),
    ],
)
def test_a_command_refuses_and_changes_nothing(folder, words, message):
    before = contents(folder)
    with pytest.raises(SystemExit, match=message):
        main(words.split())
    assert contents(folder) == before


def test_results_may_be_kept_beside_the_network(folder):
    for _ in range(2):
        main(["convert", "s.csv", "--output", "net/s.csv"])
        main(["simulate", "net", "net/s.csv", "--output", "net/states.csv"])
    assert "u.pressure_bar" in gaszoo.read_table("net/states.csv")


def test_an_output_that_was_not_foreseen_is_refused_when_it_is_written(folder):
    with protecting([Path("s.csv")]), pytest.raises(gaszoo.InputError, match="the input"):
        gaszoo.write_table(TABLE, "link.csv")


def test_a_network_does_not_wipe_a_workbooks_other_sheets(folder):
    gaszoo.write_network(NEW, "net.xlsx")
    with pd.ExcelWriter("net.xlsx", mode="a") as book:
        pd.DataFrame({"a": [1]}).to_excel(book, sheet_name="notes")
    with pytest.raises(gaszoo.InputError, match="wipe the sheets notes"):
        gaszoo.write_network(OLD, "net.xlsx")
    assert gaszoo.read_network("net.xlsx") == NEW


def test_replacing_keeps_the_mode_and_follows_a_link(folder):
    model = gaszoo.load("load-40d")
    for path in (Path("s.csv"), *Path("net").iterdir(), *Path("model").iterdir()):
        path.chmod(0o640)
    gaszoo.write_table(2 * TABLE, "link.csv")
    gaszoo.write_network(NEW, "net")
    model.save("model")
    assert Path("link.csv").is_symlink()
    assert gaszoo.read_table("s.csv")["u.demand_kg_s"].iloc[0] == 20
    written = Path("s.csv"), *Path("net").iterdir(), *Path("model").iterdir()
    assert [path.stat().st_mode & 0o777 for path in written] == [0o640] * 6


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    gaszoo.write_table(TABLE.iloc[:2], tmp_path / "pipe")
    assert b"u.demand_kg_s" in os.read(reader, 1000)
    os.close(reader)
    assert (tmp_path / "pipe").is_fifo()


def test_a_kill_at_any_rename_leaves_the_old_network(tmp_path, monkeypatch):
    """A copy of the folder before each rename is what a kill at that moment would leave."""
    gaszoo.write_network(OLD, tmp_path / "net")
    left = []

    def after_a_copy(rename):
        def renamed(source, target):
            left.append(shutil.copytree(tmp_path / "net", tmp_path / str(len(left))))
            return rename(source, target)

        return renamed

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_copy(Path.replace))
        patch.setattr(Path, "rename", after_a_copy(Path.rename))
        gaszoo.write_network(NEW, tmp_path / "net")
    assert gaszoo.read_network(tmp_path / "net") == NEW
    with warnings.catch_warnings(action="ignore"):
        assert [gaszoo.read_network(folder) for folder in left] == [OLD] * 8

    os.utime(left[-1] / "links.csv", (4e9, 4e9))
    with pytest.raises(gaszoo.InputError, match=r"links\.csv has changed since"):
        gaszoo.read_network(left[-1])
    gaszoo.write_network(NEW, left[-1])
    assert gaszoo.read_network(left[-1]) == NEW

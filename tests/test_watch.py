"""`gaszoo watch` and `gaszoo diagnose`, from exports to the page."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

import gaszoo
from gaszoo.cli.main import main
from gaszoo.operations.watch import watcher
from gaszoo.results.status import Status
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.faults import WornNetwork

NASTY = "=<script>$x$"


@pytest.fixture(scope="module")
def tripped():
    """The station, whose name would run in a page or a spreadsheet, tripped 3 h before the end."""
    network, typical = gaszoo.demo_case()
    network = network.replace(links=network.links.replace({"id": {"station": NASTY}}))
    typical = typical.rename(columns=lambda name: name.replace("station.", f"{NASTY}."))
    worn = WornNetwork(0, Case(network, typical), clean_days=2, record_days=1)
    case = worn.case("trip")
    record = pd.concat([worn.clean, case.record[: worn.since + pd.Timedelta(hours=3)]])
    return worn.true_network, record, case


@pytest.fixture
def folder(tmp_path, monkeypatch, tripped):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(tripped[0], "net")
    Path("in").mkdir()
    return tmp_path


@pytest.fixture
def cycle(model, tripped, folder, monkeypatch):
    """One run of `watch`, without the time that its pictures take."""
    monkeypatch.setattr("gaszoo.results.status_page._live_sections", lambda _: "")

    def run(output="out", data="in", **options):
        network = tripped[0]
        return gaszoo.watch(model, data, output, network=network, once=True, **options)

    return run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_command_finds_the_trip_and_writes_one_page_that_fetches_nothing(folder, tripped):
    _, record, case = tripped
    gaszoo.write_table(record, "log.csv")
    gaszoo.write_table(case.plan, "plan.csv")
    words = "watch surrogate-6h --network net --data log.csv --future plan.csv --output out --once"
    main(words.split())

    findings = pd.read_csv("out/findings.csv")
    assert findings[["kind", "element"]].to_numpy().tolist() == [["compressor", f"'{NASTY}"]]
    forecast = gaszoo.read_table("out/forecast.csv").filter(like=".pressure_")
    assert forecast.index[-1] == record.index[-1] + pd.Timedelta(hours=6)
    assert (forecast / case.truth.loc[forecast.index, forecast.columns] - 1).abs().max(
        axis=None
    ) < 0.01
    page = Page("out/status.html")
    assert NASTY in page.text and [tag for tag, _ in page.tags].count("script") == 1
    links = [given[name] for _, given in page.tags for name in ("src", "href") if name in given]
    assert len(links) > 3 and all(link.startswith("data:") for link in links)
    assert re.search(r"The last reading is \d+ days old", page.text)


def test_a_kill_at_any_write_loses_nothing(cycle, tripped, monkeypatch):
    _, record, _ = tripped
    gaszoo.write_table(record, "all.csv")
    whole = cycle("whole", "all.csv")
    gaszoo.write_table(record[:-8], "in/0.csv")
    cycle()
    replace = Path.replace
    for writes in range(4):
        gaszoo.write_table(record[len(record) - 8 + 2 * writes :][:2], f"in/{writes + 1}.csv")
        left = iter(range(writes))

        def dying(scratch, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return replace(scratch, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", dying)
            cycle()
    resumed = cycle()
    assert resumed.problems == []
    assert resumed.findings["element"].tolist() == [NASTY]
    pd.testing.assert_frame_equal(resumed.forecast.point, whole.forecast.point, rtol=1e-3, atol=0.1)


def test_readings_that_come_after_their_commands_still_count(cycle, tripped):
    _, record, _ = tripped
    meters = record.filter(regex=r"\.pressure_|\.injection_").columns
    gaszoo.write_table(record[:-5], "in/0.csv")
    gaszoo.write_table(record[-5:].drop(columns=meters), "in/1.csv")
    assert cycle().last_reading == record.index[-6]
    gaszoo.write_table(record[-5:][meters], "in/2.csv")
    assert cycle().last_reading == record.index[-1]


def test_a_row_that_the_monitor_refuses_and_a_bad_plan_are_reported(cycle, tripped):
    record = tripped[1][:24].copy()
    record.loc[record.index[12], "tie.open"] = 7
    gaszoo.write_table(record, "in/0.csv")
    Path("in/plan.csv").write_text("time,town.demand_kg_s\n2030-01-01 00:00,3\n")
    status = cycle(future="in/plan.csv")
    assert status.time == record.index[-1] and len(status.forecast.point) == 12
    assert re.match("Skipped 1 of the rows .* tie.open is 7", status.problems[0])
    assert status.problems[1].startswith("plan.csv: the plan is not used")


def test_a_file_of_local_times_grows_through_the_repeated_hour(cycle, tripped):
    times = pd.date_range(end="2025-10-26 01:30", periods=20, freq="30min", tz="UTC", name="time")
    record = tripped[1][:20].set_axis(times.tz_convert("Europe/Paris").tz_localize(None))
    for rows in (18, 20):
        record[:rows].to_csv("log.csv")
        assert cycle(data="log.csv", timezone="Europe/Paris").time == times[rows - 1]


def test_a_model_that_misses_the_meters_gives_no_all_clear(model, tripped):
    network, record, _ = tripped
    smooth = network.replace(links=network.links.assign(roughness_mm=None))
    for given, misses in ((network, False), (smooth, True)):
        monitor = gaszoo.Monitor(model, network=given)
        monitor.update(record[:24])
        status = Status(given)
        status.observe(monitor)
        assert ("Fine-tune" in status.caveat) == misses


def test_it_waits_for_data_and_then_follows_it(model, tripped, folder, monkeypatch):
    monkeypatch.setattr("gaszoo.results.status_page._live_sections", lambda _: "")
    network, record, _ = tripped
    parts = iter([record[:1], record[1:20]])

    def sleep(_):
        if (part := next(parts, None)) is None:
            raise KeyboardInterrupt
        gaszoo.write_table(part, f"in/{len(part)}.csv")

    monkeypatch.setattr(watcher.time, "sleep", sleep)
    said = []
    with pytest.raises(KeyboardInterrupt):
        gaszoo.watch(model, "in", "out", network=network, report=said.append)
    assert "Waiting for data." in said
    assert said[-1].startswith(f"Data up to {record.index[19]:%Y-%m-%d %H:%M}")


def test_unsafe_places_are_refused(cycle, tripped):
    with pytest.raises(gaszoo.InputError, match="would be read as exports"):
        cycle(output="in")
    gaszoo.write_table(tripped[1], "out/state.csv")
    with pytest.raises(gaszoo.InputError, match="would overwrite the input"):
        cycle(data="out/state.csv")
    with FileLock("out/.lock"), pytest.raises(gaszoo.InputError, match="another watch"):
        cycle()


def test_diagnose_on_the_command_line(folder, tripped, capsys):
    network, record, _ = tripped
    gaszoo.write_table(record, "log.csv")
    words = "diagnose surrogate-6h --network net --data log.csv --output found.csv"
    main(f"{words} --report page.html --plot map.png --detectable leaks.csv".split())
    assert f"compressor {NASTY}" in capsys.readouterr().out
    assert pd.read_csv("found.csv")["kind"].tolist() == ["compressor"]
    assert pd.read_csv("leaks.csv")["node"].tolist() == list(network.node["id"])
    assert NASTY in Page("page.html").text and Path("map.png").exists()


def test_linepack_on_the_command_line(folder, day, capsys):
    network, _, states = day
    gaszoo.write_network(network, "demo")
    gaszoo.write_table(states, "states.csv")
    main(["linepack", "demo", "states.csv", "--unit", "kg", "--output", "pack.csv"])
    total_kg = states.filter(like=".linepack_kg").sum(axis=1).to_numpy()
    assert gaszoo.read_table("pack.csv")["linepack_kg"].to_numpy() == pytest.approx(total_kg)
    assert "usable" in capsys.readouterr().out

"""What-if, early warning, the gate's shares, and the surrogate paper's model."""

import numpy as np
import pandas as pd
import pytest
from builders import SOUND_SQUARED, link, network, pipe, schedule
from references import relative_errors

import gaszoo
from gaszoo.cli.main import main


@pytest.fixture(scope="module")
def trip():
    net, typical = gaszoo.demo_case()
    # Demand climbs through the morning, and the station stops at 07:00.
    commands = typical.iloc[:25].copy()
    climb = 0.9 + 0.2 * np.sin(np.pi * np.arange(len(commands)) / 36) ** 2
    demands = commands.filter(like=".demand_").columns
    commands[demands] = commands[demands].mul(climb, axis=0)
    commands.loc[commands.index[14] :, "station.running"] = 0
    return net, gaszoo.simulate(net, commands[:13]), commands


@pytest.fixture(scope="module")
def paper_model():
    return gaszoo.load("surrogate-6h-paper")


def test_the_warning_comes_when_the_simulator_crosses(model, trip):
    net, history, commands = trip
    first = model.forecast(history, commands[13:], network=net).early_warning().iloc[0]
    minutes = (
        commands.resample("1min")
        .interpolate()
        .assign(**{"station.running": commands["station.running"]})
        .ffill()
    )
    bar = gaszoo.simulate(net, minutes)["highlands.pressure_bar"]
    assert first["node"] == "highlands" and first["earliest"] <= first["time"]
    assert abs(first["time"] - (bar < 58).idxmax()) < pd.Timedelta("5min")


def test_schedules_are_ranked(model, trip):
    net, history, commands = trip
    running = commands[13:].assign(**{"station.running": 1})
    options = {
        bar: running.assign(**{"station.set_outlet_pressure_bar": bar}) for bar in (70, 76, 73)
    }
    options |= {"trip": commands[13:], "greedy": running.assign(**{"city.demand_kg_s": 900})}
    for rank_by, best in (("linepack", 76), ("energy", 73)):
        table = gaszoo.what_if(model, history, options, network=net, rank_by=rank_by)
        assert table.index[-2:].tolist() == ["trip", "greedy"]
        assert table.index[0] == best
    assert table["feasible"].tolist() == [True] * 3 + [False] * 2
    assert table["curtailed_t"]["greedy"] > 1000
    # The one that takes least energy does so by spending line pack.
    assert table.index[2] == 70 and table["linepack_change_t"][70] < -10
    lower = {bar: running.assign(**{"station.set_outlet_pressure_bar": bar}) for bar in (70, 71)}
    assert gaszoo.what_if(model, history, lower, network=net, rank_by="energy").index[0] == 71


def test_compressor_energy_is_the_isentropic_work(model):
    net = network(pipe("a", "s", "j", 1e-3), link("c", "compressor", "j", "k"), pipe("b", "k", "u"))
    steady = schedule({"s.set_pressure_bar": 50, "c.set_ratio": 1.4, "u.demand_kg_s": 40}, 4)
    scores = model.forecast(gaszoo.simulate(net, steady), network=net).scores()
    watts = 40 * SOUND_SQUARED * 1.3 / 0.3 * (1.4 ** (0.3 / 1.3) - 1) / 0.8
    assert scores["compressor_energy_mwh"] == pytest.approx(6 * watts / 1e6, rel=1e-3)


@pytest.mark.parametrize("name", ["surrogate-6h", "surrogate-6h-paper"])
def test_the_command_line(trip, name, tmp_path, monkeypatch):
    net, history, commands = trip
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(net, "net")
    for file, table in (("h.csv", history), ("a.csv", commands[13:]), ("b.csv", commands[13:15])):
        gaszoo.write_table(table, file)
    for command in (
        "what-if --schedules a.csv b.csv",
        "warn --future a.csv",
        "gate --future a.csv",
    ):
        verb, *more = command.split()
        main(
            [
                verb,
                name,
                *f"--history h.csv --network net --output {verb}.csv --plot {verb}.png".split(),
                *more,
            ]
        )
        assert (tmp_path / f"{verb}.png").stat().st_size > 10_000
    assert pd.read_csv("what-if.csv")["schedule"].tolist() == ["b.csv", "a.csv"]
    shares = pd.read_csv("gate.csv").set_index(["element", "time"])
    np.testing.assert_allclose(shares["history_share"] + shares["command_share"], 1, rtol=1e-6)
    assert shares["command_share"]["station"].std() > 0 and len(shares) == 12 * 26


def test_the_papers_model_beats_the_last_value(paper_model, day):
    net, commands, states = day
    found = []
    for row in range(4, 37, 4):
        point = paper_model.forecast(states[:row], commands[row : row + 12], network=net).point
        truth, held = (
            states.loc[point.index, point.columns],
            states[:row].reindex(point.index, method="ffill"),
        )
        found.append([relative_errors(table, truth) for table in (point, held)])
    for quantity in range(2):
        ours, held = (np.median([f[who][quantity] for f in found]) for who in range(2))
        assert 1.2 * ours < held


def test_the_papers_model_must_be_tuned_for_another_network(paper_model):
    net, typical = gaszoo.random_case(10_000_001)
    (commands,) = gaszoo.random_schedules(
        net, typical, variation=gaszoo.Variation(hours=48, stop_chance=0)
    )
    states = gaszoo.simulate(net, commands)
    with pytest.raises(gaszoo.InputError, match="finetune"):
        paper_model.forecast(states, network=net)
    record = commands.join(states.filter(like=".pressure_").iloc[:, ::5])
    tuned = gaszoo.finetune(paper_model, record, network=net, steps=8, progress=False)
    assert "reconstructed" in tuned.report.title
    assert tuned.forecast(record, network=net).point.notna().all(axis=None)


def test_a_schedule_that_passes_a_capacity_is_not_feasible(model, day):
    network, schedule, states = day
    links = network.links
    links["capacity_kg_s"] = links["id"].map({"mains": 45})
    futures = {kg_s: schedule[8:20].assign(**{"city.demand_kg_s": kg_s}) for kg_s in (20, 50)}
    unlimited = network.nodes.assign(min_pressure_bar=np.nan)
    ranked = gaszoo.what_if(model, states[:8], futures, network=network.replace(unlimited, links))
    assert ranked["feasible"].to_dict() == {20: True, 50: False}
    # More than the demand enters the pipe while the regulator packs it.
    simulated = gaszoo.simulate(network, pd.concat([schedule[:8], futures[50]]))
    most_kg_s = simulated["mains.inflow_kg_s"].max()
    assert ranked["over_capacity_kg_s"][50] == pytest.approx(most_kg_s - 45, abs=0.5)

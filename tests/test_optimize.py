"""`optimize`, held against the simulator and against answers that can be worked out."""

import numpy as np
import pandas as pd
import pytest
from builders import SOUND_SQUARED, link, network, pipe, schedule

import gaszoo
from gaszoo.cli.main import main

SET = "station.set_outlet_pressure_bar"


def replayed(net, history, chosen):
    """The states from the history's last row on, simulated from its first."""
    past = history[[name for name in chosen if name in history]]
    return gaszoo.simulate(net, pd.concat([past, chosen]))[len(history) - 1 :]


def linepack_kg(states):
    return states.filter(like=".linepack_kg").sum(axis=1).to_numpy()


def assert_safe(net, history, best):
    states = replayed(net, history, best.schedule)
    assert best.status == "optimal"
    assert gaszoo.find_violations(net, states[1:]).empty
    assert linepack_kg(states)[-1] >= linepack_kg(states)[0]
    return states


def with_columns(table, **columns):
    """Each column is given by id."""
    return table.assign(**{name: table["id"].map(by_id) for name, by_id in columns.items()})


@pytest.fixture(scope="module")
def demo():
    """Twelve hours of the demo network, with an evening peak."""
    net, typical = gaszoo.demo_case()
    commands = schedule(typical.iloc[0].to_dict(), 28)
    commands["city.demand_kg_s"] *= 1 + 0.3 * np.sin(np.arange(28) / 4)
    return net, gaszoo.simulate(net, commands[:4]), commands[4:]


@pytest.fixture(scope="module")
def best(model, demo):
    net, history, plan = demo
    return gaszoo.optimize(model, history, plan, network=net)


def line(min_bar=45.0, **station):
    """A station that feeds a user, and on the way there a second user."""
    net = network(
        pipe("in", "s", "j", 1e-3),
        link("station", "compressor", "j", "k"),
        pipe("out", "k", "near", 20),
        pipe("on", "near", "far", 20),
    )
    nodes = net.nodes.assign(
        kind=lambda n: n["id"].map({"s": "source", "near": "user", "far": "user"})
    )
    nodes = with_columns(
        nodes.fillna({"kind": "junction"}),
        min_pressure_bar={"far": min_bar},
        priority={"near": 2, "far": 1},
    )
    links = with_columns(net.links, **{name: {"station": x} for name, x in station.items()})
    commands = {"s.set_pressure_bar": 50, SET: 60, "near.demand_kg_s": 30, "far.demand_kg_s": 30}
    return net.replace(nodes, links), schedule(commands, 20)


def test_the_schedule_is_cheaper_and_holds_in_the_simulator(demo, best):
    net, history, plan = demo
    states = assert_safe(net, history, best)
    assert best.saving > 0.02 * best.summary.loc["energy_mwh", "plan"]
    kept = plan.columns.drop([SET, "station.running"])
    pd.testing.assert_frame_equal(best.schedule[kept], plan[kept], check_dtype=False)
    assert list(best.schedule) == list(plan)
    bar = best.states.filter(like=".pressure_bar")
    np.testing.assert_allclose(bar, states[bar.columns][1:], atol=0.002)
    assert {"highlands", "network"} <= set(best.binding["element"])


def test_a_steady_day_holds_the_least_pressure_that_serves(model):
    net, commands = line()
    states = gaszoo.simulate(net, commands[:4])
    drop = 60**2 - states["far.pressure_bar"].iloc[0] ** 2
    net = net.replace(with_columns(net.nodes, min_pressure_bar={"far": (55**2 - drop) ** 0.5}))
    commands[SET] = np.where(np.arange(20) < 4, 55.02, 60)
    history = gaszoo.simulate(net, commands[:4])
    best = gaszoo.optimize(model, history, commands[4:], network=net)
    assert_safe(net, history, best)
    assert best.schedule[SET][2:-3].to_numpy() == pytest.approx(55, abs=0.05)
    watts = 60 * SOUND_SQUARED * 1.3 / 0.3 * (1.1 ** (0.3 / 1.3) - 1) / 0.8
    assert best.summary.loc["energy_mwh", "schedule"] == pytest.approx(8 * watts / 1e6, rel=0.01)


def test_it_compresses_while_power_is_cheap(model, demo, best):
    net, history, plan = demo
    is_dear = (np.arange(24) >= 8) & (np.arange(24) < 16)
    prices = pd.Series(np.where(is_dear, 300.0, 30.0), plan.index)
    cheap = gaszoo.optimize(model, history, plan, network=net, minimize="cost", prices=prices)
    assert_safe(net, history, cheap)
    assert cheap.schedule[SET].iloc[8] > best.schedule[SET].iloc[8] + 1
    priced = best.schedule.assign(price_eur_mwh=prices)
    other = gaszoo.optimize(model, history, priced, network=net, minimize="cost", controls=[])
    assert cheap.summary.loc["cost", "schedule"] < 0.97 * other.summary.loc["cost", "plan"]


def test_ramps_and_a_line_pack_target_are_kept(model, demo):
    net, history, plan = demo
    target_t = 1.005 * linepack_kg(history)[-1] / 1e3
    slow = gaszoo.optimize(
        model, history, plan, network=net, max_ramp_bar_h={"station": 0.5}, linepack_t=target_t
    )
    states = assert_safe(net, history, slow)
    assert linepack_kg(states)[-1] / 1e3 == pytest.approx(target_t * 1.0005, rel=5e-4)
    assert 0.24 < states[SET].diff().abs().max() <= 0.2501


def test_an_idle_unit_stops_and_keeps_its_least_times(model):
    net, commands = line(min_bar=46)
    commands["far.demand_kg_s"] = np.where(abs(np.arange(20) - 12) < 2, 55, 30)
    commands[SET] = 50.5
    history = gaszoo.simulate(net, commands[:4])

    def spells_h(**options):
        best = gaszoo.optimize(model, history, commands[4:], network=net, linepack_t=0, **options)
        assert best.feasible
        assert gaszoo.find_violations(net, replayed(net, history, best.schedule)).empty
        running = best.schedule["station.running"]
        return (running.groupby((running.diff() != 0).cumsum()).size() / 2).tolist()

    free = spells_h(min_run_h=0, min_rest_h=0)
    assert len(free) >= 3
    assert spells_h(min_run_h=4, min_rest_h=0)[-2] >= 4 > free[-2]
    assert len(spells_h(min_run_h=0, min_rest_h=5)) < len(free)


def test_a_unit_that_has_just_stopped_rests(model):
    net, commands = line(min_bar=30)
    commands["station.running"] = np.where(np.isin(np.arange(20), [2, 3]), 0, 1)
    history = gaszoo.simulate(net, commands[:4])
    best = gaszoo.optimize(model, history, commands[4:], network=net, min_rest_h=7, linepack_t=600)
    assert best.schedule["station.running"].tolist() == [0] * 12 + [1] * 4


def test_the_last_priority_bears_the_least_curtailment(model):
    net, commands = line(min_bar=56, max_outlet_pressure_bar=60)
    history = gaszoo.simulate(net, commands[:4])
    plan = schedule(commands.iloc[0].to_dict(), 28)[4:].assign(**{"near.demand_kg_s": 70})
    best = gaszoo.optimize(model, history, plan, network=net, linepack_t=0)
    assert best.status == "infeasible" and not best.feasible
    assert best.curtailment["user"].tolist() == ["near"]
    assert gaszoo.find_violations(net, replayed(net, history, best.schedule)).empty
    # Squared pressure falls with squared flow, and the history gives each pipe's factor.
    near_bar, far_bar = history[["near.pressure_bar", "far.pressure_bar"]].iloc[0]
    most_kg_s = 60 * ((60**2 - 56**2 - near_bar**2 + far_bar**2) / (60**2 - near_bar**2)) ** 0.5
    given_kg_s = best.schedule["near.demand_kg_s"][6:-4].mean()
    assert given_kg_s == pytest.approx(most_kg_s - 30, rel=0.02)
    assert "withholds" in str(best)


def test_nobody_is_cut_for_line_pack_or_for_a_limit_that_it_cannot_mend(model):
    net, commands = line(max_outlet_pressure_bar=60)
    history = gaszoo.simulate(net, commands[:4])
    short = gaszoo.optimize(model, history, commands[4:], network=net, linepack_t=1e5)
    assert short.violations["kind"].tolist() == ["short_of_linepack"]
    assert short.status == "infeasible" and short.curtailment.empty
    net = net.replace(with_columns(net.nodes, max_pressure_bar={"s": 49}))
    high = gaszoo.optimize(model, history, commands[4:], network=net, linepack_t=0)
    assert high.violations[["element", "kind"]].to_numpy().tolist() == [["s", "above_max_pressure"]]
    assert high.status == "infeasible" and high.curtailment.empty


def test_sources_move_only_on_request(model, demo, best):
    net, history, plan = demo
    nodes = with_columns(net.nodes, max_pressure_bar={"terminal": 74})
    net = net.replace(nodes)
    moved = gaszoo.optimize(model, history, plan, network=net, controls=["compressors", "terminal"])
    assert_safe(net, history, moved)
    assert 73.8 < moved.schedule["terminal.set_pressure_bar"].max() <= 74
    assert moved.saving > best.saving + 1
    kept = gaszoo.optimize(model, history, plan, network=net, keep=["station"])
    assert (kept.schedule[SET] == 72).all()


def test_a_probability_keeps_the_forecasts_quantile_within_the_limits(model, demo):
    net, history, plan = demo
    unknown = plan.drop(columns="steelworks.demand_kg_s")
    sure = gaszoo.optimize(model, history, unknown, network=net, probability=0.9)
    low = model.forecast(history, sure.schedule, network=net).quantile(0.1)
    assert sure.feasible
    assert 57.98 < low["highlands.pressure_bar"].min() < 58.3
    assert sure.states["highlands.pressure_bar"].min() > low["highlands.pressure_bar"].min() + 0.05


def test_the_users_units_and_times_are_kept(model, demo, best):
    net, history, plan = demo
    close = plan.resample("10min").interpolate().rename(columns={SET: SET.replace("bar", "mpa")})
    close[SET.replace("bar", "mpa")] /= 10
    found = gaszoo.optimize(model, history, close.drop(columns="station.running"), network=net)
    assert found.schedule.index.equals(close.index)
    assert found.saving == pytest.approx(best.saving, abs=0.01 * best.summary.iloc[0, 0])
    assert 6 < found.schedule[SET.replace("bar", "mpa")].mean() < 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minimize": "money"}, "must be one of energy, fuel, cost"),
        ({"minimize": "cost"}, "needs prices"),
        ({"prices": pd.Series([1.0])}, 'set it to "cost"'),
        ({"controls": ["compresors"]}, "Did you mean 'compressors'"),
        ({"min_run_h": {"reducer": 2}}, "not among the network's compressors"),
        ({"max_ramp_bar_h": -1}, "0 or more"),
        ({"probability": 95}, "from 0.5 to below 1"),
    ],
)
def test_a_wrong_option_is_named(model, demo, options, message):
    net, history, plan = demo
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.optimize(model, history, plan, network=net, **options)


def test_prices_must_cover_the_schedule(model, demo):
    net, history, plan = demo
    prices = pd.Series(50.0, plan.index[:6])
    with pytest.raises(gaszoo.InputError, match="prices: column 0 runs from"):
        gaszoo.optimize(model, history, plan, network=net, minimize="cost", prices=prices)


def test_the_command_line(demo, best, tmp_path, monkeypatch, capsys):
    net, history, plan = demo
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(net, "net")
    gaszoo.write_table(history, "h.csv")
    gaszoo.write_table(plan, "plan.csv")
    command = "optimize surrogate-6h --network net --history h.csv --future plan.csv --output s.csv"
    main([*command.split(), "--plot", "s.png", "--min-run-h", "station=3"])
    assert "Optimal" in capsys.readouterr().out
    np.testing.assert_allclose(gaszoo.read_table("s.csv")[SET], best.schedule[SET], atol=0.3)
    assert (tmp_path / "s.png").stat().st_size > 10_000
    with pytest.raises(SystemExit, match="does not keep every limit"):
        main([*command.split(), "--keep", "station", "--linepack-t", "1e6"])


def test_the_example_day(model, data):
    folder = data / "examples" / "dispatch"
    net = gaszoo.read_network(folder / "network")
    history, plan = (gaszoo.read_table(folder / name) for name in ("history.csv", "plan.csv"))
    best = gaszoo.optimize(model, history, plan, network=net)
    assert_safe(net, history, best)
    scores = model.forecast(history, best.schedule, network=net).scores()
    assert scores["compressor_energy_mwh"] < 1.03 * 11.7

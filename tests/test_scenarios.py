import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from gaszoo.datamodules.surrogate import SurrogateData

import gaszoo
from gaszoo.scenarios import store
from gaszoo.scenarios.schedules import draw_commands


def test_the_papers_scenarios_are_a_latin_hypercube_that_changes_every_3_hours():
    net, typical = gaszoo.demo_case()
    drawn = gaszoo.random_schedules(net, typical, count=5, seed=1)
    assert all(len(table) == 49 for table in drawn)
    assert np.flatnonzero(drawn[0].diff().abs().sum(axis=1)).tolist() == list(range(6, 48, 6))
    levels = np.concatenate([table["city.demand_kg_s"][:48:6] / 30 for table in drawn])
    assert sorted(((levels - 0.6) / 0.8 * 40).astype(int)) == list(range(40))
    pd.testing.assert_frame_equal(drawn[0], gaszoo.random_schedules(net, typical, 5, seed=1)[0])


def test_other_styles():
    net, typical = gaszoo.demo_case()
    daily, anytime = (
        gaszoo.random_schedules(net, typical, variation=gaszoo.Variation(style))[0][
            "city.demand_kg_s"
        ]
        for style in ("daily", "anytime")
    )
    assert daily.iloc[0] == pytest.approx(daily.iloc[-1]) and 0 < daily.diff().abs().max() < 2.2
    assert any(row % 6 for row in np.flatnonzero(anytime.diff().abs() > 0))


def test_switching_keeps_to_the_engineering_constraints():
    net = network(
        pipe("in", "s", "a"),
        *(link(name, "compressor", "a", "b", bypass=0) for name in ("c1", "c2")),
        link("bypass", "valve", "a", "b"),
        link("only_way", "valve", "b", "c"),
        pipe("out", "c", "u"),
        pipe("loop", "c", "d", mm=300),
        link("spare", "valve", "d", "u"),
        link("normally_closed", "valve", "s", "d"),
    )
    commands = {
        "s.set_pressure_bar": 60,
        "u.demand_kg_s": 40,
        "bypass.open": 0,
        "normally_closed.open": 0,
    }
    commands |= {"c1.set_outlet_pressure_bar": 70, "c2.set_outlet_pressure_bar": 70}
    drawn = pd.concat(gaszoo.random_schedules(net, schedule(commands), count=10))
    assert drawn["c1.set_outlet_pressure_bar"].equals(drawn["c2.set_outlet_pressure_bar"])
    assert ((drawn["c1.running"] + drawn["c2.running"] == 0) == (drawn["bypass.open"] == 1)).all()
    assert drawn["only_way.open"].all() and not drawn["normally_closed.open"].any()
    assert drawn[["bypass.open", "spare.open", "c2.running"]].nunique().eq(2).all()


def test_failed_cases_are_counted_and_a_second_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("GASZOO_CACHE", str(tmp_path))
    case = gaszoo.demo_case()
    drawn = draw_commands(case.network, case.typical_commands(), 4, gaszoo.Variation(hours=6), 0)
    drawn[1].setpoints[..., 1] *= 10
    jobs = [(case.network, commands) for commands in drawn]
    first = store.simulate_scenarios(jobs[:3], workers=2)
    assert first.dropped == 1 and first.results[1] is None

    runs, real_run = [], store.run
    monkeypatch.setattr(store, "run", lambda *arguments: runs.append(1) or real_run(*arguments))
    second = store.simulate_scenarios(jobs, workers=1)
    assert len(runs) == 1 and len(second.kept) == 3
    np.testing.assert_array_equal(first.kept[0].states, second.kept[0].states)


@pytest.mark.parametrize("source", ["random", "demo"])
def test_splits_share_no_network_or_scenario(source):
    data = SurrogateData(source, networks=10, scenarios=10, cell_km=20, step_s=600)
    for stage in ("fit", "test"):
        data.setup(stage)
    assert {s: len(kept) + data.dropped[s] for s, kept in data.kept.items()} == {
        "train": 8,
        "val": 1,
        "test": 1,
    }
    scenarios = [scenario for kept in data.kept.values() for scenario in kept]
    distinct = {
        s.network if source == "random" else s.commands.setpoints.tobytes() for s in scenarios
    }
    assert len(distinct) == len(scenarios)


@pytest.mark.parametrize("name", ["11", "24", "40", "134", "135", "582", "2607", "integration"])
def test_a_nomination_becomes_a_schedule_that_runs(data, name):
    path = data / "networks" / f"gaslib-{name}"
    net, nomination = gaszoo.read_network(path), gaszoo.read_nomination(max(path.glob("**/*.scn")))
    plan = gaszoo.plan_nomination(net, nomination)
    states = gaszoo.simulate(net, plan.schedule[:3])
    nominated = -nomination["inflow_nm3_s"].clip(upper=0).sum() * net.gas.normal_density_kg_m3
    assert states.filter(like=".delivered_").iloc[-1].sum() == pytest.approx(plan.scale * nominated)
    assert "hold pressure" in plan.notes[0]


def test_a_nomination_that_is_too_large_is_scaled_and_says_so():
    net = network(pipe("p", "s", "u"))
    plan = gaszoo.plan_nomination(
        net,
        pd.DataFrame(
            {"inflow_nm3_s": [900, -900], "min_pressure_bar": np.nan, "max_pressure_bar": 60},
            ["s", "u"],
        ),
    )
    assert plan.scale < 0.2 and f"scaled to {plan.scale:.0%}" in " ".join(plan.notes)
    assert gaszoo.simulate(net, plan.schedule)["u.pressure_bar"].min() > 20

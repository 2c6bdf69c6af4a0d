"""Supply assurance, against hand calculations and an independent flow solver."""

import numpy as np
import pandas as pd
import pytest
from builders import SOUND_SQUARED, network, outlet_bar, pipe, schedule
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import gaszoo
from gaszoo.cli.main import main
from gaszoo.papers.demand import supply_scenarios

LIMITS = {"s": {"max_pressure_bar": 60, "max_supply_kg_s": 30}, "u": {"min_pressure_bar": 40}}


@pytest.fixture(scope="module")
def one_pipe():
    return gaszoo.assess(
        network(pipe("p", "s", "u"), **LIMITS),
        schedule({"u.demand_kg_s": 50}, 48, minutes=60),
        baseline=schedule({"u.demand_kg_s": 30}),
    )


def test_one_pipe_by_hand(one_pipe):
    found = one_pipe

    def mass_kg(high, low):
        mean_pa = 2e5 / 3 * (high**3 - low**3) / (high**2 - low**2)
        return np.pi / 4 * 0.6**2 * 50e3 * mean_pa / SOUND_SQUARED

    end = outlet_bar(60, 30)
    usable = mass_kg(60, end) - mass_kg(np.sqrt(60**2 - end**2 + 40**2), 40)
    assert found.usable_linepack_kg.item() == pytest.approx(usable, rel=1e-3)
    assert found.satisfaction_before["u"].item() == pytest.approx(0.6)
    assert found.satisfaction_after["u"].item() == pytest.approx(
        0.6 + usable / 86400 / 50, rel=1e-3
    )
    assert found.available_hours["u"].item() == pytest.approx(usable / 20 / 3600, rel=1e-3)
    assert found.storage_ratio["p"].item() == pytest.approx(20 * 86400 / usable, rel=1e-3)
    # The steady figure overstates the margin, since the higher flow needs a steeper slope.
    hours = found.pressure_risk["earliest_h"]
    assert 0.7 < hours["none", "u"] / found.available_hours["u"].item() < 1
    assert hours["p", "u"] < 0.2 < 0.3 < hours["s", "u"] < hours["none", "u"]


@pytest.mark.xfail(strict=True, reason="it lasts 0.19 h, on the half cell that its node holds")
def test_a_user_behind_a_blocked_pipe_fails_within_minutes(one_pipe):
    assert one_pipe.pressure_risk["earliest_h"]["p", "u"] < 0.1


@given(st.integers(0, 10_000))
def test_each_priority_gets_the_most_that_can_flow(seed):
    rng, names = np.random.default_rng(seed), ["s", *(f"u{n}" for n in range(6))]
    ends = [(rng.integers(n), n) for n in range(1, 7)] + [
        tuple(rng.choice(7, 2, replace=False)) for _ in range(3)
    ]
    capacity, demand = rng.integers(1, 12, len(ends)), rng.integers(1, 6, 6)
    links = [
        pipe(f"p{k}", names[a], names[b], 1, roughness_mm=0.02, capacity_kg_s=capacity[k])
        for k, (a, b) in enumerate(ends)
    ]
    users = {name: {"min_pressure_bar": 10, "priority": 9 - n} for n, name in enumerate(names[1:])}
    table = schedule(
        {f"{name}.demand_kg_s": flow for name, flow in zip(users, demand, strict=True)}
    )
    supplied = gaszoo.assess(
        network(*links, s={"max_pressure_bar": 60}, **users), table
    ).supplied_kg_s[0]
    graph = np.zeros((8, 8), np.int32)
    for (a, b), most in zip(ends, capacity, strict=True):
        graph[[a, b], [b, a]] += most
    for user in range(5, -1, -1):
        graph[user + 1, 7] = demand[user]
        assert supplied[user:].sum() == pytest.approx(
            maximum_flow(csr_array(graph), 0, 7).flow_value
        )


def test_the_papers_scenarios():
    table = supply_scenarios()
    assert (
        table.loc["A"].index.tolist() == ["user11"]
        and table.loc["A", "satisfaction_before"].item() < 0.5
    )
    assert set(table.loc["B"].index) == {"user5", "user8", "user11"}
    assert set(table.loc["C"].index) >= {f"user{n}" for n in range(7, 15)}
    assert (
        table["available_hours"]["C with backup", "user13"]
        > 2 * table["available_hours"]["C", "user13"]
    )


def test_the_command_line_writes_a_report_in_which_ids_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, table = gaszoo.demand_case(days=60)
    name = "=<b>$x$"
    gaszoo.write_network(
        net.replace(net.nodes.replace("user11", name), net.links.replace("user11", name)), "net"
    )
    gaszoo.write_table(table.rename(columns=lambda column: column.replace("user11", name)), "h.csv")
    main(["assess", "net", "--history", "h.csv", "--output", "out", "--scenarios", "500"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "=&lt;b&gt;$x$" in page and "<b>" not in page and page.count("data:image/png") == 4
    assert f"'{name}" in pd.read_csv("out/users.csv")["user"].tolist()
    assert pd.read_csv("out/outages.csv")["outage"].iloc[0] in ("pipe1", "source")


def test_mistakes():
    table, line = schedule({"u.demand_kg_s": 5}, 2), pipe("p", "s", "u")
    for net, demand, options, message in (
        (network(line), table, {}, "no min_pressure_bar.* for u"),
        (network(line, u=LIMITS["u"]), table, {}, "what pressure s can hold"),
        (network(line, **LIMITS), table.add_prefix("x"), {}, "no user xu"),
        (network(line, **LIMITS), table, {"out_of_service": ["q"]}, "'q' is not"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            gaszoo.assess(net, demand, **options)


def one_hour_each(**demand_kg_s):
    return schedule({f"{u}.demand_kg_s": kg_s for u, kg_s in demand_kg_s.items()}, 2, minutes=60)


def test_a_pipe_that_is_too_thin_gives_no_all_clear():
    net = network(pipe("p", "s", "u", 100, 200), s={"max_pressure_bar": 50}, u=LIMITS["u"])
    found = gaszoo.assess(net, one_hour_each(u=50))
    assert "short of gas in 100.0% of scenarios: u." in str(found)
    assert (found.users.filter(like="chance") == 1).all(axis=None)
    arrives_kg_s = found.supplied_kg_s.item()
    assert outlet_bar(50, arrives_kg_s, 100, 200) == pytest.approx(40, abs=0.3)


def test_a_peak_that_a_days_mean_hides_is_in_the_verdict():
    net = network(pipe("p", "s", "u", 20, 200), s={"max_pressure_bar": 50}, u=LIMITS["u"])
    found = gaszoo.assess(net, schedule({"u.demand_kg_s": [2, 2, 15, 15, 2]}, 24, minutes=60))
    assert found.verdict.chance_short_before == 0
    assert found.verdict.chance_short == found.users.loc["u", "chance_short"] == 1


def test_low_pressure_cuts_by_priority_and_spares_other_branches():
    low = {"min_pressure_bar": 40}
    net = network(
        pipe("thin", "s", "j", 20, 200),
        *(pipe(f"to_{user}", "j", user, 0.01) for user in ("u1", "u2", "u3", "u5")),
        pipe("wide", "s", "u4"),
        s={"max_pressure_bar": 50},
        u1=low | {"priority": 1},
        u2=low,
        u3=low,
        u4=low,
        u5={"min_pressure_bar": 55},
    )
    found = gaszoo.assess(net, one_hour_each(u1=4, u2=10, u3=20, u4=10, u5=1))
    first, second, third, elsewhere, hopeless = found.supplied_kg_s[0]
    assert (first, third, elsewhere, hopeless) == pytest.approx((4, 2 * second, 10, 0))
    assert outlet_bar(50, first + second + third, 20, 200) == pytest.approx(40, abs=0.2)


@given(st.integers(0, 10_000))
def test_equal_priorities_get_the_fairest_shares(seed):
    """Shares are fair when, at each level, those at or below it get all that can reach them."""
    rng = np.random.default_rng(seed)
    names = ["s", *(f"u{n}" for n in range(6))]
    ends = [(rng.integers(n), n) for n in range(1, 7)] + [tuple(rng.choice(7, 2, replace=False))]
    capacity = rng.integers(1, 12, len(ends))
    demand = rng.integers(1, 9, 6)
    graph = np.zeros((8, 8), np.int32)
    links = []
    for k, (a, b) in enumerate(ends):
        links.append(pipe(f"p{k}", names[a], names[b], 1, capacity_kg_s=capacity[k]))
        graph[[a, b], [b, a]] += capacity[k]
    net = network(*links, s={"max_pressure_bar": 60}, u0={"min_pressure_bar": 10})
    found = gaszoo.assess(net, one_hour_each(**dict(zip(names[1:], demand, strict=True))))
    supplied = found.supplied_kg_s[0]
    for level in supplied / demand:
        worst_off = supplied / demand <= level + 1e-6
        graph[1:7, 7] = demand * worst_off
        most = maximum_flow(csr_array(graph), 0, 7).flow_value
        assert supplied[worst_off].sum() == pytest.approx(most)


def test_every_column_of_a_table_is_accounted_for():
    net = network(pipe("p", "s", "u"), **LIMITS)
    table = one_hour_each(u=5).assign(**{"s.set_pressure_bar": 35, "u.temperature_c": 3})
    found = gaszoo.assess(net, table)
    assert found.inputs["used"].tolist() == [True, True, False]
    assert found.verdict.chance_short == 1
    measured = gaszoo.assess(net, table, schedule=schedule({"s.pressure_bar": 50}))
    assert measured.inputs["used"].tolist() == [True, False, False, True]
    assert measured.verdict.chance_short == 0 and not measured.notes
    for wrong, message in (
        (table.assign(u_demand_kg_s=1), "Did you mean 'u.demand_kg_s'"),
        (one_hour_each(u=-5), "negative"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            gaszoo.assess(net, wrong)


def test_limits_that_are_no_users_minimum_are_reported_beside_the_verdict():
    net = network(
        pipe("p", "s", "a"),
        pipe("q", "a", "u", km=1),
        s={"max_pressure_bar": 60},
        a={"min_pressure_bar": 59},
        u={"min_pressure_bar": 30},
    )
    found = gaszoo.assess(net, schedule({"u.demand_kg_s": 50}, rows=6, minutes=60))
    assert found.verdict.chance_short == 0
    crossed = found.violations.iloc[0]
    assert (crossed["element"], crossed["kind"]) == ("a", "below_min_pressure")
    assert crossed["worst"] == pytest.approx(outlet_bar(60, 50), rel=1e-3)
    assert "also crosses limits at a" in repr(found)

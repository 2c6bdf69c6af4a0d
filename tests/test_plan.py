"""Nominations, as tables and as GasLib's files, turned into schedules that run."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gaszoo
from gaszoo.cli.main import main

GAS = gaszoo.Gas.from_settings({"compressibility": 1.0, "molar_mass_g_mol": 18.0})


def pipe(name, start, end, length_km=50, diameter_mm=500):
    sizes = {"length_km": length_km, "diameter_mm": diameter_mm, "friction_factor": 0.01}
    return link(name, "pipe", start, end, **sizes)


def link(name, kind, start, end, **attributes):
    return {"id": name, "kind": kind, "from": start, "to": end} | attributes


def network(links, **attributes):
    """Nodes whose names start with s are sources, and with u users."""
    names = dict.fromkeys(link[end] for link in links for end in ("from", "to"))
    kinds = {"s": "source", "u": "user"}
    nodes = [
        {"id": name, "kind": kinds.get(name[0], "junction")} | attributes.get(name, {})
        for name in names
    ]
    return gaszoo.Network(pd.DataFrame(nodes), pd.DataFrame(links), GAS)


def between(low, high):
    return {"min_pressure_bar": low, "max_pressure_bar": high}


def flows(**kg_s):
    return pd.DataFrame({"id": list(kg_s), "flow_kg_s": list(kg_s.values())})


def most_kg_s(inlet_bar, outlet_bar, length_km=50):
    """The textbook's pipe of an ideal gas."""
    resistance = 0.01 * length_km * 1e3 / 0.5 * 8.31446 * 288.15 / 0.018 / (np.pi * 0.25**2) ** 2
    return np.sqrt((inlet_bar**2 - outlet_bar**2) * 1e10 / resistance)


def replayed(net, plan):
    states = gaszoo.simulate(net, plan.schedule[:3])
    assert gaszoo.find_violations(net, states).empty and plan.violations.empty
    return states.iloc[-1]


LINE = network([pipe("p", "s", "u")], s=between(1, 60), u=between(40, 60))
FORK = network([pipe("a", "s1", "j"), pipe("b", "s2", "j"), pipe("c", "j", "u", 10)])


def test_a_pipe_carries_what_the_textbook_says_and_both_ends_bind():
    plan = gaszoo.plan_nomination(LINE, flows(s=200, u=200))
    assert replayed(LINE, plan)["u.delivered_kg_s"] == approx(most_kg_s(60, 40), rel=1e-3)
    assert plan.scale == approx(most_kg_s(60, 40) / 200, rel=1e-3)
    binding = plan.binding.set_index("element")
    assert binding["limit"].to_dict() == {"s": "max_pressure", "u": "min_pressure"}
    assert binding["value"].to_numpy() == approx(binding["bound"].to_numpy(), abs=0.02)


def test_a_nomination_that_fits_is_kept_and_names_the_nearest_limit():
    plan = gaszoo.plan_nomination(LINE, flows(s=30, u=30))
    assert plan.scale == 1 and replayed(LINE, plan)["u.delivered_kg_s"] == approx(30)
    assert plan.binding[["element", "holds_back"]].to_numpy().tolist() == [["u", False]]


def station(**attributes):
    links = [pipe("a", "s", "in"), link("k", "compressor", "in", "out", bypass=0, **attributes)]
    links += [link("round", "valve", "in", "out"), pipe("b", "out", "u")]
    return network(links, s=between(1, 60), out=between(1, 70), u=between(50, 70))


def test_a_compressor_runs_with_its_bypass_shut_only_when_it_is_needed():
    idle, busy = (
        replayed(station(), gaszoo.plan_nomination(station(), flows(u=kg_s))) for kg_s in (20, 70)
    )
    assert idle["out.pressure_bar"] == approx(idle["in.pressure_bar"], abs=1e-3)
    assert (busy["k.running"], busy["round.open"], busy["u.delivered_kg_s"]) == (1, 0, approx(70))


def test_a_compressor_s_ratio_binds():
    net = station(max_ratio=1.2)
    plan = gaszoo.plan_nomination(net, flows(u=70))
    # 1.2 ** 2 * (60 ** 2 - drop) - drop = 50 ** 2, with the same drop in both pipes.
    drop = (1.2**2 * 60**2 - 50**2) / (1.2**2 + 1)
    expected_kg_s = most_kg_s(np.sqrt(drop), 0)
    assert replayed(net, plan)["u.delivered_kg_s"] == approx(expected_kg_s, rel=3e-3)
    assert ["k", "max_lift"] in plan.binding[["element", "limit"]].to_numpy().tolist()


def test_a_valve_between_two_pressure_levels_is_shut_and_the_regulator_used():
    links = [pipe("a", "s", "u1"), link("tie", "valve", "u1", "low"), pipe("b", "low", "u2", 1)]
    links.append(link("gate", "regulator", "u1", "low"))
    net = network(links, s=between(1, 70), u1=between(45, 70), u2=between(10, 16))
    state = replayed(net, gaszoo.plan_nomination(net, flows(u1=20, u2=5)))
    assert state["tie.open"] == 0 and state["gate.flow_kg_s"] == approx(5)


@pytest.mark.parametrize(("priorities", "expected"), [((1, 1), (12, 18)), ((2, 1), (0, 30))])
def test_a_shortage_is_shared_by_priority_and_spares_those_it_does_not_touch(priorities, expected):
    links = [pipe("a", "s", "j", 5) | {"capacity_kg_s": 30}, pipe("d", "s", "u3", 5)]
    links += [pipe("b", "j", "u1", 5), pipe("c", "j", "u2", 5)]
    ranks = {"u1": priorities[0], "u2": priorities[1], "u3": 2}
    net = network(links, **{user: {"priority": rank} for user, rank in ranks.items()})
    plan = gaszoo.plan_nomination(net, flows(u1=20, u2=30, u3=10))
    delivered = replayed(net, plan).filter(like=".delivered_").sort_index()
    assert delivered.to_numpy() == approx([*expected, 10], abs=1e-2)
    assert plan.binding["element"].tolist() == ["a"]


def test_a_limit_that_no_flow_keeps_costs_no_gas_and_is_reported():
    asked = flows(s=30, u=30).assign(min_pressure_bar=[np.nan, 65])
    plan = gaszoo.plan_nomination(LINE, asked)
    assert plan.scale == 1
    assert plan.violations[["element", "kind"]].to_numpy().tolist() == [["u", "below_min_pressure"]]


def test_a_user_behind_a_reversed_regulator_gets_nothing_and_the_rest_everything():
    net = network([pipe("a", "s", "u1"), link("r", "regulator", "j", "u1"), pipe("b", "j", "u2")])
    plan = gaszoo.plan_nomination(net, flows(u1=20, u2=5))
    assert plan.changes["planned_kg_s"][["u1", "u2"]].to_numpy() == approx([20, 0])
    assert "u2 most, to 0%" in " ".join(plan.notes)
    assert plan.binding[["element", "limit"]].to_numpy().tolist() == [["u2", "no_path"]]


def test_a_street_grid_is_planned_in_millibars():
    links = [pipe("a", "s", "u", 0.5, 100)]
    net = network(links, s=between(1, 1.063), u=between(1.033, 1.063))
    plan = gaszoo.plan_nomination(net, flows(u=1))
    assert replayed(net, plan)["u.pressure_bar"] == approx(1.033, abs=3e-4)


@pytest.mark.parametrize(
    "text",
    [
        "id,flow_kg_s\ns1,10\ns2,20\nu,30\n",
        "id,flow_kg_s\ns1,10\ns2,20\nu,-30\n",
        "id,inflow_kg_s\ns1,10\nu,-30\n",
        "Nominations for Monday\n\nNode;Type;Nomination (t/h)\ns1;entry;36,0\n\nu;exit;108,0\n",
        "ID,supply_kg_s,demand_kg_s,shipper\ns1,10,,North\ns2,,,\nu,0,30,Town\n",
        "s1.supply_kg_s,u.demand_t_h\n10,108\n",
        "time,s1.supply_kg_s,u.demand_kg_s\n2026-01-01 06:00,10,30\n2026-01-01 07:00,10,30\n",
    ],
)
def test_plain_tables_as_users_save_them(tmp_path, text):
    (tmp_path / "day.csv").write_text(text)
    planned = gaszoo.plan_nomination(FORK, tmp_path / "day.csv").changes["planned_kg_s"]
    assert planned[["s1", "s2", "u"]].to_numpy() == approx([10, 20, 30])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,flow\nu,30\n", "flow needs a known unit"),
        ("id,shipper\nu,North\n", "needs a column of flows"),
        ("id,flow_kg_s\nuu,30\n", "uu: nominated, but not a source or user. Did you mean 'u'"),
        ("id,flow_kg_s\nj,30\n", "only sources and users"),
        ("id,flow_kg_s\nu,30\nu,20\n", "u appears twice"),
        ("id,flow_kg_s\nu,lots\n", "lots"),
        ("id,demand_kg_s\ns1,30\n", "only a user"),
        ("id,inflow_kg_s\ns1,30\nu,30\n", "negative at users"),
        ("id,flow_kg_s,demand_kg_s\nu,30,20\n", "two columns"),
        ("id,flow_kg_s,min_presure_bar\nu,30,40\n", "min_pressure_bar"),
        ("time,u.demand_kg_s\n2026-01-01,30\n2026-01-02,20\n", "one steady day"),
        ("who,flow_kg_s\nu,30\n", "column id is missing"),
    ],
)
def test_a_wrong_table_gets_one_message_with_its_file(tmp_path, text, message):
    (tmp_path / "day.csv").write_text(text)
    with pytest.raises(gaszoo.InputError, match=f"day.csv: .*{message}"):
        gaszoo.plan_nomination(FORK, tmp_path / "day.csv")


def test_a_user_whose_flow_is_lost_is_named(tmp_path):
    (tmp_path / "day.csv").write_text("id,flow_kg_s\ns,10\nu,#N/A\n")
    assert "No flow is given for u;" in " ".join(
        gaszoo.plan_nomination(LINE, tmp_path / "day.csv").notes
    )


def test_the_command_plans_a_table(tmp_path, capsys):
    gaszoo.write_network(LINE, tmp_path / "net")
    (tmp_path / "day.csv").write_text("id,flow_kg_s,min_pressure_barg\nu,200,49\n")
    output = tmp_path / "plan.csv"
    main(["plan", str(tmp_path / "net"), str(tmp_path / "day.csv"), "--output", str(output)])
    assert "min_pressure of u (50.01 bar)" in capsys.readouterr().out
    planned_kg_s = gaszoo.read_table(output)["u.demand_kg_s"].iloc[0]
    assert planned_kg_s == approx(most_kg_s(60, 50.013), rel=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_what_a_random_network_already_carries_is_planned_in_full(seed):
    net, typical = gaszoo.random_case(seed)
    state = gaszoo.simulate(net, typical[:1]).iloc[0]
    bar = state[[f"{node}.pressure_bar" for node in net.node["id"]]].to_numpy()
    net = net.replace(net.nodes.assign(min_pressure_bar=0.97 * bar, max_pressure_bar=1.03 * bar))
    asked = state.filter(regex=r"\.(injection|delivered)_kg_s$")
    plan = gaszoo.plan_nomination(
        net, asked.rename(lambda name: name.replace("delivered", "demand"))
    )
    replayed(net, plan)
    assert plan.scale == 1


def test_gaslib_39_says_what_binds_and_runs_in_full_in_its_own_unit(data):
    folder = data / "networks" / "gaslib-39"
    net = gaszoo.read_network(folder)
    file = min(folder.glob("*.scn"))
    as_written = gaszoo.plan_nomination(net, file)
    replayed(net, as_written)
    assert as_written.scale < 0.31 and "--flow-unit" in " ".join(as_written.notes)
    plan = gaszoo.plan_nomination(net, file, flow_unit="1000m_cube_per_hour")
    replayed(net, plan)
    assert plan.scale == 1


def test_sources_give_the_fuel_of_a_compressor_on_top():
    net = station(heat_rate_kj_kwh=12_000)
    plan = gaszoo.plan_nomination(net, flows(s=75, u=75))
    state = replayed(net, plan)
    assert plan.scale == 1 and not plan.binding["holds_back"].any()
    assert state["k.fuel_kg_s"] > 0.01
    assert state["s.injection_kg_s"] == approx(75 + state["k.fuel_kg_s"])


@pytest.mark.parametrize(("bypass", "outlet_bar"), [(1, 60), (0, 58)])
def test_a_regulator_s_losses_count_unless_its_bypass_spares_them(bypass, outlet_bar):
    gate = link("r", "regulator", "s", "j", bypass=bypass, inlet_pressure_loss_bar=2)
    net = network([gate, pipe("p", "j", "u")], s=between(1, 60), u=between(50, 60))
    state = replayed(net, gaszoo.plan_nomination(net, flows(u=200)))
    assert state["u.delivered_kg_s"] == approx(most_kg_s(outlet_bar, 50), rel=2e-3)


def test_a_store_gives_no_more_than_lasts_the_day():
    store = {"kind": "storage", "working_gas_kg": 1e7, "inventory_kg": 864e3}
    net = network([pipe("a", "s1", "u"), pipe("b", "s2", "u")], s2=store)
    plan = gaszoo.plan_nomination(net, flows(s1=10, s2=20, u=30))
    states = gaszoo.simulate(net, plan.schedule)
    assert gaszoo.find_violations(net, states).empty
    assert states["s2.injection_kg_s"].to_numpy() == approx(10, rel=0.01)
    assert plan.binding[["element", "limit"]].to_numpy().tolist() == [["s2", "max_supply"]]


def test_gas_that_is_warmer_than_planned_for_still_keeps_the_limits():
    warm = pipe("p", "s", "u") | {"ground_temperature_c": 35, "heat_transfer_w_m2_k": 20}
    net = network([warm], s=between(1, 60), u=between(40, 60))
    state = replayed(net, gaszoo.plan_nomination(net, flows(u=200)))
    assert state["u.pressure_bar"] == approx(40, abs=0.6)
    assert state["u.delivered_kg_s"] < 0.99 * most_kg_s(60, 40)

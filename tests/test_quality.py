"""Gas quality in the simulator, against ISO 6976, another solver, and conservation."""

import json

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from hypothesis import given, settings
from hypothesis import strategies as st
from references import times

import gaszoo
from gaszoo.network.iso6976 import COMPONENTS, MOLAR_MASS
from gaszoo.scenarios.arima import describe_series
from gaszoo.scenarios.mixing import random_mixing_case, stand_in_records

CV = "calorific_value_mj_m3"
METHANE = gaszoo.Gas(0, composition={"methane": 1}, compressibility="ideal")


def mass_fraction(states, node, part):
    fractions = {name: states.get(f"{node}.{name}_fraction", 0) for name in COMPONENTS}
    masses = {name: x * m for (name, x), m in zip(fractions.items(), MOLAR_MASS, strict=True)}
    return masses[part] / sum(masses.values())


def test_iso_6976_examples(data):
    names = {"Hvg": CV, "Hvn": f"net_{CV}", "Wg": "wobbe_index_mj_m3", "G": "relative_density"}
    for case in json.loads((data / "references/iso6976/annex_d.json").read_text())["examples"]:
        gas = gaszoo.Gas(
            composition=case["mole_fractions"],
            reference_temperature_c=case["metering_degC"],
            combustion_temperature_c=case["combustion_degC"],
        )
        fractions = {f"s.set_{name}_fraction": x for name, x in case["mole_fractions"].items()}
        commands = schedule({"s.set_pressure_bar": 20, "u.demand_kg_s": 1} | fractions, 2)
        states = gaszoo.simulate(network(pipe("p", "s", "u"), gas=gas), commands)
        for theirs in names.keys() & case["expected"].keys():
            expected = pytest.approx(
                case["expected"][theirs], abs=2e-3 if case["example"] == 2 else 2e-5
            )
            assert gas.quality()[names[theirs]] == expected
            assert states[f"u.{names[theirs]}"].iloc[-1] == expected


def test_a_front_arrives_sharp_after_the_line_pack_has_passed():
    net = network(pipe("a", "s", "j", 60), link("v", "valve", "j", "k"), pipe("b", "u", "k", 40))
    commands = {"s.set_pressure_bar": 60, "u.demand_kg_s": 30, f"s.set_{CV}": [38, 42]}
    states = gaszoo.simulate(net, schedule(commands, 200, minutes=5))
    transit_rows = states.filter(like="linepack").iloc[0].sum() / 30 / 300 + 0.5
    arrived = states[f"u.{CV}"].to_numpy()
    np.testing.assert_allclose(arrived[: int(transit_rows) - 1], 38, atol=1e-6)
    np.testing.assert_allclose(arrived[int(transit_rows) + 3 :], 42, atol=1e-6)


def test_gas_comes_back_when_flow_reverses_and_stays_while_it_rests():
    net = network(pipe("a", "s1", "j", 5), pipe("b", "j", "s2", 50))
    flow = [20] * 9 + [0] * 6 + [-20] * 14
    commands = {
        "s2.set_pressure_bar": 50,
        "s1.supply_kg_s": flow,
        f"s1.set_{CV}": [36, 40],
        f"s2.set_{CV}": 44,
    }
    at_junction = gaszoo.simulate(net, schedule(commands))[f"j.{CV}"].round(3).tolist()
    assert at_junction[0] == 36 and set(at_junction[4:20]) == {40} and at_junction[-1] == 36


def test_gases_mix_by_mole_and_demand_may_be_energy_or_volume():
    net = network(pipe("a", "s1", "u"), pipe("b", "s2", "u"), gas=METHANE)
    commands = {"s1.set_pressure_bar": 50, "s2.supply_nm3_h": 10_000, "s2.set_hydrogen_fraction": 1}
    states = gaszoo.simulate(net, schedule(commands | {"u.demand_nm3_h": 100_000}, 3), shares=True)
    np.testing.assert_allclose(states["u.hydrogen_fraction"], 0.1, rtol=4e-3)
    np.testing.assert_allclose(states["u.share_of_s2"], mass_fraction(states, "u", "hydrogen"))
    np.testing.assert_allclose(states["u.delivered_nm3_h"], 100_000)
    states = gaszoo.simulate(net, schedule(commands | {"u.demand_mw": 900}, 3))
    # Methane holds 55.57 MJ/kg, and hydrogen 141.9.
    hydrogen, methane = states["s2.injection_kg_s"], states["s1.injection_kg_s"]
    np.testing.assert_allclose(141.95 * hydrogen + 55.572 * methane, 900, rtol=1e-3)


def test_a_blend_has_the_density_that_gerg_gives_it():
    gas = gaszoo.Gas(composition={"methane": 0.92, "ethane": 0.08})
    blend = gaszoo.Gas(composition={"methane": 0.736, "ethane": 0.064, "hydrogen": 0.2})
    commands = schedule({"s.set_pressure_bar": 80, "u.demand_kg_s": 70}, 30)
    tracked = gaszoo.simulate(
        network(pipe("p", "s", "u"), gas=gas),
        commands.assign(**{"s.set_hydrogen_fraction": [0] + [0.2] * 29}),
    )
    plain = gaszoo.simulate(network(pipe("p", "s", "u"), gas=blend), commands)
    for name in ("u.pressure_bar", "p.linepack_kg"):
        assert tracked[name].iloc[-1] == pytest.approx(plain[name].iloc[-1], rel=5e-4)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_each_component_is_conserved(seed):
    """Hydrogen goes in for a while under changing flows, and all of it comes out."""
    net = network(
        pipe("a", "s", "j", 9), pipe("b", "j", "u", 7), pipe("c", "u", "j", 12), gas=METHANE
    )
    rng, rows = np.random.default_rng(seed), 1200
    demand = np.interp(np.arange(rows), np.linspace(0, rows, 12), rng.uniform(20, 60, 12))
    blend = np.interp(np.arange(rows), [0, 60, 120, 180], [0, 0.2, 0.1, 0])
    commands = {"s.set_pressure_bar": 50, "u.demand_kg_s": demand, "s.set_hydrogen_fraction": blend}
    states = gaszoo.simulate(net, schedule(commands, minutes=1))
    entered = (
        states["s.injection_kg_s"] * blend * 2.01588 / (blend * 2.01588 + (1 - blend) * 16.04246)
    )
    left = states["u.delivered_kg_s"] * mass_fraction(states, "u", "hydrogen")
    assert left.sum() == pytest.approx(entered.sum(), rel=5e-3)


@pytest.mark.parametrize("case", ["one_pipe", "gaslib40_removed_edit"])
def test_against_a_hydrogen_blend_solver(data, case):
    """Their 12 min implicit steps smear fronts, so the blend is compared over the whole run."""
    folder = data / "references" / "hydrogen-blend"
    ends, read = (
        pd.read_csv(folder / f"{case}_pipe_ends.csv"),
        gaszoo.read_network(folder / f"{case}.net"),
    )
    darcy = (
        0.65 * (2 * np.log10(read.link["diameter_mm"] / read.link["roughness_mm"]) + 1.138) ** -2
    )
    net = gaszoo.Network(
        read.nodes[["id", "kind"]], read.links.assign(friction_factor=darcy), METHANE
    )
    ends["leaving"] = ends["massflow_kg_s"] * np.where(ends["end"] == "from", 1, -1)
    by_node = {
        name: ends.pivot_table(name, "time_s", "node", how)
        for name, how in (("leaving", "sum"), ("pressure_pa", "mean"), ("h2_mass_fraction", "mean"))
    }
    commands, sources = {}, net.node["id"][net.node.of_kind("source")]
    for source in sources:
        moles = by_node["h2_mass_fraction"][source] / 2.01588
        commands[f"{source}.set_hydrogen_fraction"] = moles / (
            moles + (1 - moles * 2.01588) / 16.04246
        )
        commands[f"{source}.set_pressure_pa"] = by_node["pressure_pa"][source]
    users = net.node["id"][net.node.of_kind("user")]
    commands |= {f"{user}.demand_kg_s": -by_node["leaving"][user] for user in users}
    table = pd.DataFrame(commands)
    states = gaszoo.simulate(net, table.set_axis(times(table.index)), cell_km=0.5, step_s=30)
    for user in users:
        np.testing.assert_allclose(
            states[f"{user}.pressure_pa"], by_node["pressure_pa"][user], rtol=5e-3
        )
        arriving = ends[(ends["node"] == user) & (ends["leaving"] < 0)]
        carried = (
            (arriving["h2_mass_fraction"] * arriving["leaving"]).groupby(arriving["time_s"]).sum()
        )
        theirs = (carried / arriving.groupby("time_s")["leaving"].sum()).to_numpy()
        ours = mass_fraction(states, user, "hydrogen").to_numpy()
        assert np.abs(ours - theirs).mean() < 0.03 * ends["h2_mass_fraction"].max()


@pytest.mark.filterwarnings("ignore::gaszoo.CurtailmentWarning")
@settings(max_examples=8)
@given(st.integers(0, 10_000))
def test_quality_stays_within_what_the_sources_sent(seed):
    net, commands = random_mixing_case(seed, 30)
    states = gaszoo.simulate(net, commands, cell_km=10, step_s=600, shares=True)
    sent, found = commands.filter(like="ethane_fraction"), states.filter(like=".ethane_fraction")
    assert (
        sent.min(axis=None) - 1e-6 <= found.min(axis=None)
        and found.max(axis=None) <= sent.max(axis=None) + 1e-6
    )
    np.testing.assert_allclose(states.filter(regex=r"^user0\.share").sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"s.set_methane_fraction": 0.9, "s.set_ethane_fraction": 0.05},
            "of s sum to 0.95 at 2026",
        ),
        ({"s.set_hydrogen_fraction": 10}, "sum to 10"),
        ({"s.set_hydrogn_fraction": 0.1}, "Did you mean 'hydrogen'"),
        ({f"s.set_{CV}": 1050}, "check its unit"),
        ({f"u.set_{CV}": 40}, "only a source"),
    ],
)
def test_mistakes(columns, message):
    commands = schedule({"s.set_pressure_bar": 50, "u.demand_kg_s": 10} | columns, 2)
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.simulate(network(pipe("p", "s", "u")), commands)


def test_the_papers_case():
    net, commands = gaszoo.calorific_case(500)
    kinds = pd.concat([net.nodes["kind"], net.links["kind"]]).value_counts()
    assert kinds[["source", "compressor", "user", "pipe"]].tolist() == [4, 2, 31, 35]
    assert net.links["length_km"].sum() == 553
    bar = gaszoo.simulate(net, commands, step_s=300).filter(like=".pressure_bar")
    assert bar.min(axis=None) > 60 and bar.max(axis=None) < 100.01


def test_imitations_have_the_statistics_of_their_original():
    original = stand_in_records()["demand"]
    table = describe_series({"original": original, "drawn": gaszoo.imitate(original, 10_000)[0]})
    np.testing.assert_allclose(table.loc["drawn"], table.loc["original"], rtol=0.12, atol=0.35)


def test_long_steps_meet_the_demand_where_pipes_meet():
    net = network(pipe("p", "s", "u1", 15, 800), pipe("q", "u1", "u2", 15, 800))
    commands = {"s.set_pressure_bar": 70, "u1.demand_kg_s": 100, "u2.demand_kg_s": 50}
    table = schedule(commands | {"s.set_calorific_value_mj_m3": [39, 39.3, 39.5]}, minutes=60)
    np.testing.assert_allclose(gaszoo.simulate(net, table, step_s=900)["u1.delivered_kg_s"], 100)

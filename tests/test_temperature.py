"""The gas's temperature, against independent integrations and the balance of energy."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule, shuffled_and_reversed

import gaszoo
from gaszoo.network.real_gas import z_and_enthalpy
from gaszoo.scenarios.physics import FEATURES, with_features, with_sent_gas

METHANE = gaszoo.Gas(composition={"methane": 1.0})


def buried(name, start, end, km=50, mm=600, ground_c=8, heat=2.0, darcy=0.01):
    wall = {"ground_temperature_c": ground_c, "heat_transfer_w_m2_k": heat}
    return pipe(name, start, end, km, mm, friction_factor=darcy, **wall)


def reference_line(case, pieces):
    """One of the reference's pipes, in equal pieces, and its commands."""
    first = case.iloc[0]
    nodes = ["s", *(f"j{at}" for at in range(1, pieces)), "u"]
    wall = first.ground_c, first.heat_transfer_w_m2_k, first.friction_factor
    sizes = first.length_m / 1e3 / pieces, first.diameter_m * 1e3
    pipes = [buried(f"p{at}", *nodes[at : at + 2], *sizes, *wall) for at in range(pieces)]
    heights = {node: {"elevation_m": first.rise_m * at / pieces} for at, node in enumerate(nodes)}
    commands = {
        "s.set_pressure_bar": first.inlet_bar,
        "s.set_gas_temperature_c": first.inlet_c,
        "u.demand_kg_s": first.flow_kg_s,
    }
    return network(*pipes, gas=METHANE, **heights), nodes, schedule(commands, 17)


def worst_misses(states, nodes, case):
    expected = case.iloc[:: 5 // (len(nodes) - 1)]
    return [
        np.abs(states[[f"{node}.{name}" for node in nodes]] - expected[name].to_numpy()).max(
            axis=None
        )
        for name in ("pressure_bar", "gas_temperature_c")
    ]


@pytest.mark.parametrize("pieces", [1, 5])
def test_steady_pipes_match_the_reference_and_stay_so(data, pieces):
    for _, case in pd.read_csv(data / "references" / "thermal" / "steady-pipes.csv").groupby(
        "case"
    ):
        net, nodes, commands = reference_line(case, pieces)
        bar, kelvin = worst_misses(gaszoo.simulate(net, commands), nodes, case)
        assert bar < 0.005 and kelvin < 0.05


def passed(kind, inlet_bar, inlet_c, outlet_bar, more=None, **attributes):
    net = network(link("e", kind, "s", "u", **attributes), gas=METHANE)
    commands = {
        "s.set_pressure_bar": inlet_bar,
        "s.set_gas_temperature_c": inlet_c,
        "e.set_outlet_pressure_bar": outlet_bar,
        "u.demand_kg_s": 10,
    }
    states = gaszoo.simulate(net, schedule(commands | (more or {}), 2))
    assert states["s.gas_temperature_c"].to_numpy() == pytest.approx(inlet_c, abs=1e-3)
    return states["u.gas_temperature_c"].to_numpy()


def test_throttling_and_compression_match_coolprop():
    assert passed("regulator", 70, 10, 16) == pytest.approx(-17.03, abs=0.1)
    assert passed("regulator", 40, 15, 4) == pytest.approx(-2.48, abs=0.1)
    assert passed("compressor", 50, 12, 80) == pytest.approx(54.10, abs=0.1)


def test_a_preheater_only_heats_and_a_cooler_only_cools():
    assert passed("regulator", 70, 10, 16, outlet_temperature_c=5) == pytest.approx(5, abs=1e-3)
    assert passed("regulator", 70, 10, 16, outlet_temperature_c=-30) == pytest.approx(-17, abs=0.1)
    commanded = {"e.set_outlet_temperature_c": [30, 70]}
    found = passed("compressor", 50, 12, 80, commanded, outlet_temperature_c=40)
    assert found == pytest.approx([30, 54.1], abs=0.1)


def enthalpy_j_kg(bar, celsius):
    found = [
        z_and_enthalpy("gerg2008", {"methane": 1}, np.array([p]), np.array([c + 273.15]))[0, 0, 1]
        for p, c in zip(np.ravel(bar), np.ravel(celsius), strict=True)
    ]
    return np.reshape(found, np.shape(bar)) / 0.01604246


def energy_imbalance(minutes, pieces=40):
    """Over the heat exchanged, from the results alone, for a line whose every input moves."""
    nodes = ["s", *(f"j{at}" for at in range(1, pieces)), "u"]
    km = 40 / pieces
    net = network(*(buried(f"p{at}", *nodes[at : at + 2], km) for at in range(pieces)), gas=METHANE)
    hours = np.arange(0, 10 * 60 + 1, minutes) / 60
    commands = {
        "s.set_pressure_bar": np.interp(hours, [1, 3], [70, 64]),
        "s.set_gas_temperature_c": np.interp(hours, [0.5, 2.5], [25, 45]),
        "u.demand_kg_s": np.interp(hours, [2, 4], [60, 90]),
    }
    states = gaszoo.simulate(net, schedule(commands, minutes=minutes))
    bar, celsius = (
        states[[f"{node}.{name}" for node in nodes]].to_numpy()
        for name in ("pressure_bar", "gas_temperature_c")
    )
    seconds = hours * 3600
    ends = enthalpy_j_kg(bar[:, [0, -1]], celsius[:, [0, -1]])
    brought = states["s.injection_kg_s"] * ends[:, 0] - states["u.delivered_kg_s"] * ends[:, 1]
    lost = np.trapezoid(np.trapezoid(celsius - 8, dx=km * 1e3) * 2.0 * np.pi * 0.6, seconds)
    inside = enthalpy_j_kg(bar[[0, -1]], celsius[[0, -1]])
    masses = states.filter(like="linepack").to_numpy()[[0, -1]]
    held = (masses * (inside[:, 1:] + inside[:, :-1]) / 2).sum(axis=1)
    held -= np.trapezoid(bar[[0, -1]] * 1e5, dx=km * 1e3) * np.pi * 0.09
    return (np.trapezoid(brought, seconds) - lost - (held[1] - held[0])) / lost


def test_energy_balances_in_a_transient():
    """Rows are a minute apart, so that the sums over them are exact enough."""
    assert abs(energy_imbalance(minutes=1)) < 3e-4


def test_a_blend_cools_less_in_a_throttle_as_its_equation_of_state_says():
    blend = {"methane": 0.8, "hydrogen": 0.2}
    found = passed("regulator", 70, 10, 16, {"s.set_hydrogen_fraction": 0.2})
    kelvins = np.linspace(250, 285, 36)
    inlet = z_and_enthalpy("gerg2008", blend, np.array([70.0]), np.array([283.15]))[0, 0, 1]
    outlet = z_and_enthalpy("gerg2008", blend, np.array([16.0]), kelvins)[0, :, 1]
    assert found == pytest.approx(np.interp(inlet, outlet, kelvins) - 273.15, abs=0.1)


def test_gas_at_rest_takes_the_grounds_temperature_and_keeps_its_mass():
    net = network(link("v", "valve", "s", "j"), buried("p", "j", "u", 20, heat=5), gas=METHANE)
    commands = {
        "s.set_pressure_bar": 60,
        "s.set_gas_temperature_f": 104,
        "u.demand_kg_s": [80, 80, 0],
        "v.open": [1, 1, 0],
    }
    states = gaszoo.simulate(net, schedule(commands, 40))
    shut = states[2:]
    assert shut["u.gas_temperature_f"].iloc[-1] == pytest.approx(46.4, abs=0.02)
    assert np.ptp(shut["p.linepack_kg"]) < 1e-3 * shut["p.linepack_kg"].iloc[0]
    bar = shut["u.pressure_bar"].iloc[-1]
    density = bar * 1e5 * 0.01604246 / (METHANE.z(bar, 8) * 8.314462618 * 281.15)
    assert shut["p.linepack_kg"].iloc[-1] == pytest.approx(density * np.pi * 0.09 * 2e4, rel=5e-4)


def test_the_way_that_pipes_are_drawn_does_not_matter():
    case = with_features(gaszoo.random_case(3), FEATURES[:1], 3)
    (table,) = gaszoo.random_schedules(*case, seed=3)
    table = with_sent_gas(case.network, table, FEATURES[:2], 3)[:16]
    ours = gaszoo.simulate(case.network, table).filter(like=".gas_temperature")
    theirs = gaszoo.simulate(shuffled_and_reversed(case.network, 0), table)[ours.columns]
    assert np.percentile((ours - theirs).abs(), 99) < 0.01


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("s.set_gas_temperature_c", 288, "outside -60 to 200; check its unit"),
        ("s.set_gas_temperature", 15, "its unit must be c, k or f"),
        ("u.set_gas_temperature_c", 15, "only a source"),
        ("p.set_outlet_temperature_c", 15, "only a compressor or regulator"),
    ],
)
def test_mistakes(column, value, message):
    table = schedule({"s.set_pressure_bar": 60, "u.demand_kg_s": 10, column: value})
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.simulate(network(pipe("p", "s", "u")), table)


def test_random_schedules_keep_what_is_sent():
    table = schedule({"s.set_pressure_bar": 60, "u.demand_kg_s": 10, "s.set_h2_fraction": 0.1})
    (drawn,) = gaszoo.random_schedules(network(pipe("p", "s", "u")), table)
    assert (drawn["s.set_h2_fraction"] == 0.1).all()


def test_gaslibs_temperatures(data):
    folder = data / "networks" / "gaslib-24"
    net = gaszoo.read_network(folder / "GasLib-24.net")
    assert net.links.query("kind == 'pipe'")["heat_transfer_w_m2_k"].notna().all()
    assert net.nodes.query("kind == 'source'")["gas_temperature_c"].notna().all()
    assert net.links["ground_temperature_c"].isna().all()
    links = gaszoo.with_gaslib_temperatures(net, folder / "GasLib-24.scn").links.set_index("id")
    assert links["ground_temperature_c"].dropna().to_dict() == {"L101": pytest.approx(37.85)}

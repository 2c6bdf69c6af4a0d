"""The gas's temperature, against independent integrations and the balance of energy."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule

import gaszoo
from gaszoo.network.real_gas import z_and_enthalpy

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

"""A few figures from other people's solvers, so that every clone checks the simulator against them.

test_references.py has the whole cases, and needs their files.
"""

import numpy as np
import pandas as pd
import pytest
from references import lanl_gas, nodes_of, times

import gaszoo
from gaszoo.network.gas import GAS_CONSTANT_J_MOL_K

PIPE = ["from", "to", "length_km", "diameter_mm", "friction_factor"]


def pipes(*rows):
    table = pd.DataFrame(rows, columns=PIPE).astype({"from": str, "to": str})
    return table.assign(kind="pipe", id="pipe" + table["from"] + "_" + table["to"])


def test_the_yamal_pipeline_as_gastransim_solves_it():
    """GasTranSim.jl (Srinivasan and Sundar, Los Alamos; MIT licence), example `yamal`."""
    outlet_bar = {4.80097: 78.690, 6.40131: 77.583, 8.00161: 72.030, 11.20225: 71.503}
    outlet_bar |= {16.00322: 76.387, 17.60353: 78.647}
    links = pipes(("in", "out", 122, 1422, 0.01065))
    network = gaszoo.Network(
        nodes_of(links, {"in"}, {"out"}), links, lanl_gas(285.11, 0.553365, "ideal")
    )
    corners_h = [0, 6, 7, 15, 16]
    hours = np.union1d(corners_h, list(outlet_bar))
    demand = np.interp(hours, corners_h, [401.52, 401.52, 602.28, 602.28, 401.52])
    commands = {"in.set_pressure_bar": 84.0, "out.demand_kg_s": demand}
    states = gaszoo.simulate(network, pd.DataFrame(commands, times((3600 * hours).round())))
    ours = states["out.pressure_bar"].to_numpy()[np.isin(hours, list(outlet_bar))]
    np.testing.assert_allclose(ours, list(outlet_bar.values()), atol=0.01)


@pytest.mark.parametrize(
    ("equation", "pressures_bar", "loop_kg_s"),
    [("ideal", [36.754, 30.356, 30.019], 48.019), ("cnga", [37.403, 32.758, 34.093], 43.962)],
)
def test_a_loop_with_compressors_as_gassteadysim_solves_it(equation, pressures_bar, loop_kg_s):
    """GasSteadySim.jl, case `8-node` (Srinivasan et al., doi:10.1109/TCNS.2022.3232524)."""
    ratios = {("1", "6"): 1.257964, ("2", "7"): 1.271774, ("4", "8"): 1.219273}
    compressors = [{"id": f"c{a}", "kind": "compressor", "from": a, "to": b} for a, b in ratios]
    lines = pipes(
        (6, 2, 20, 914.4, 0.01),
        (7, 3, 70, 914.4, 0.01),
        (3, 4, 10, 914.4, 0.01),
        (2, 4, 60, 635, 0.015),
        (8, 5, 80, 914.4, 0.01),
    )
    links = pd.concat([lines, pd.DataFrame(compressors)], ignore_index=True)
    nodes = nodes_of(links, {"1"}, {"3", "5"})
    network = gaszoo.Network(nodes, links, lanl_gas(288.706, 0.6, equation))
    commands = {"1.set_pressure_bar": 34.473786, "3.demand_kg_s": 150.0, "5.demand_kg_s": 125.0}
    commands |= {f"c{start}.set_ratio": ratio for (start, _), ratio in ratios.items()}
    state = gaszoo.simulate(network, pd.DataFrame(commands, times([0]))).iloc[0]
    ours = [state[f"{node}.pressure_bar"] for node in (2, 3, 5)]
    assert ours == pytest.approx(pressures_bar, rel=1e-4)
    assert state["pipe2_4.inflow_kg_s"] == pytest.approx(loop_kg_s, rel=1e-4)


def test_a_day_on_a_triangle_as_morgen_solves_it():
    """Computed with morgen 1.2 (Himpe and Grundel; BSD licence), network `PamDB16`."""
    supply_kg_s = {3: 71.614, 6: 73.353, 12: 42.100, 21: 77.115}
    far_bar = [47.3576, 47.3092, 49.0783, 47.0075]
    links = pipes(*((*pipe, 600, 0.007356143) for pipe in ((1, 2, 90), (1, 3, 80), (2, 3, 100))))
    gas = gaszoo.Gas(5, 1e3 * GAS_CONSTANT_J_MOL_K / 530, compressibility=1)
    network = gaszoo.Network(nodes_of(links, {"1"}, {"2", "3"}), links, gas)
    demand = np.interp(np.arange(22), [0, 4, 12, 20, 24], [20, 30, 10, 30, 20])
    commands = {"1.set_pressure_bar": 50.0, "2.demand_kg_s": demand, "3.demand_kg_s": demand + 20}
    states = gaszoo.simulate(network, pd.DataFrame(commands, times(3600 * np.arange(22))))
    ours = states.iloc[list(supply_kg_s)]
    np.testing.assert_allclose(ours["3.pressure_bar"], far_bar, atol=0.002)
    np.testing.assert_allclose(ours["1.injection_kg_s"], list(supply_kg_s.values()), atol=0.02)

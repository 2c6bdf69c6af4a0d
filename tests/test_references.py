"""The simulator against other people's solvers."""

import numpy as np
import pandas as pd
import pytest
import references
from references import gastransim, lanl_gas, lanl_links, nodes_of, read_json, times
from scipy.optimize import brentq

import gaszoo

STATED = {"belgium": (0.015, 0.03), "compressor-line": (0.003, 0.01), "triangle": (0.0002, 0.002)}


@pytest.mark.parametrize("case", STATED)
def test_morgen(data, case):
    bar, kg_s = references.morgen_errors(case)
    assert bar < 0.025 and kg_s < 0.1
    bar, kg_s = references.morgen_errors(case, cell_km=0.5, step_s=5)
    assert bar < STATED[case][0] and kg_s < STATED[case][1]


def test_switching(data):
    folder = data / "examples" / "switching"
    network, schedule = (
        gaszoo.read_network(folder / "network"),
        gaszoo.read_table(folder / "schedule.csv"),
    )
    expected = gaszoo.read_table(folder / "states.csv")
    pressure, flow = references.relative_errors(gaszoo.simulate(network, schedule), expected)
    assert (np.percentile(pressure, [50, 95]) < [0.005e-2, 0.04e-2]).all()
    assert (np.percentile(flow, [50, 95]) < [0.05e-2, 1.5e-2]).all()


def test_yamal(data):
    assert references.yamal_error_bar() < 0.01


@pytest.mark.parametrize(
    ("case", "from_s", "resolution", "median_bar", "worst_bar"),
    [
        ("yamal-2025", 6 * 3600, {}, 0.025, 0.05),
        ("1-pipe-fast", 0, {"cell_km": 0.1, "step_s": 0.2}, 0.01, 0.5),
    ],
)
def test_gastransim_snapshots(data, case, from_s, resolution, median_bar, worst_bar):
    """Yamal starts from an unsteady state, and the fast case jumps at 600 s and 1800 s."""
    shots = map(read_json, (data / "references" / "gastransim" / case / "snapshots").iterdir())
    expected = pd.Series({round(s["time"], 3): s["initial_nodal_pressure"]["2"] for s in shots})
    network, schedule = gastransim(case, expected.index)
    expected = expected[(expected.index >= from_s) & ~expected.index.isin([600, 1800])]
    states = gaszoo.simulate(network, schedule, **resolution)
    errors = np.abs(states["2.pressure_pa"][times(expected.index)].to_numpy() - expected) / 1e5
    assert errors.median() < median_bar and errors.max() < worst_bar


def steady_gas(equation):
    if equation != "simple_cnga":
        return lanl_gas(288.706, 0.6, "ideal" if equation == "ideal" else "cnga")

    # That variant is the same formula at another temperature and gravity of the same ratio.
    def slope_error(scale):
        gas = lanl_gas(288.706 * scale, 0.6 * scale, "cnga")
        return (1 / gas.z(2) - 1 / gas.z(1)) - 2.96848838e-3

    scale = brentq(slope_error, 0.8, 1)
    return lanl_gas(288.706 * scale, 0.6 * scale, "cnga")


@pytest.mark.parametrize("equation", ["ideal", "simple_cnga", "full_cnga"])
@pytest.mark.parametrize("case", ["8-node", "GasLib-24", "GasLib-40-multiple-slacks", "GasLib-135"])
def test_gassteadysim(data, case, equation):
    folder = data / "references" / "gassteadysim" / case
    boundary, exact = (
        read_json(folder / "bc.json"),
        read_json(folder / f"exact_sol_{equation}.json"),
    )
    links = lanl_links(read_json(folder / "network.json"))
    held, drawn = boundary["boundary_pslack"], boundary["boundary_nonslack_flow"]
    commands = {f"{i}.set_pressure_pa": pa for i, pa in held.items()}
    for key, control in boundary["boundary_compressor"].items():
        name, flow = f"compressors{key}", exact["compressor_flow"][key]
        if flow >= 0:
            commands[f"{name}.set_ratio"] = control["value"]
            continue
        # Theirs may run backwards and ours may not, so such a one's flow is imposed instead.
        start, end = links.loc[links["id"] == name, ["from", "to"]].iloc[0]
        drawn[start], drawn[end] = drawn.get(start, 0) + flow, drawn.get(end, 0) - flow
        links = links[links["id"] != name]
    commands |= {f"{i}.demand_kg_s": flow for i, flow in drawn.items()}
    network = gaszoo.Network(nodes_of(links, held, drawn), links, steady_gas(equation))
    state = gaszoo.simulate(network, pd.DataFrame(commands, times([0]))).iloc[0]
    for node, pa in exact["nodal_pressure"].items():
        assert state[f"{node}.pressure_pa"] == pytest.approx(pa, rel=1e-4)
    for key, flow in exact["pipe_flow"].items():
        assert state[f"pipes{key}.inflow_kg_s"] == pytest.approx(flow, rel=1e-4, abs=0.01)

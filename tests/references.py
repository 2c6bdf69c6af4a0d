"""Other solvers' cases as gaszoo networks and schedules, for the tests and the benchmarks."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

import gaszoo
from gaszoo.network.gas import GAS_CONSTANT_J_MOL_K

DATA = Path(os.environ.get("GASZOO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
START = pd.Timestamp("2026-01-01", tz="UTC")


def times(seconds):
    return pd.DatetimeIndex(START + pd.to_timedelta(np.asarray(seconds, float), "s"), name="time")


def nodes_of(links, sources, users):
    ids = pd.unique(links[["from", "to"]].to_numpy().ravel())
    kinds = ["source" if i in sources else "user" if i in users else "junction" for i in ids]
    return pd.DataFrame({"id": ids, "kind": kinds})


def morgen(case):
    """The network, the schedule, and a function from our states to morgen's columns."""
    folder = DATA / "references" / "morgen" / case
    specific, kelvin = {
        "belgium": (530, 283.15),
        "compressor-line": (520, 293.15),
        "triangle": (530, 278.15),
    }[case]
    names = ["kind", "from", "to", "length_m", "diameter_m", "rise", "rough"]
    links = pd.read_csv(folder / "network.net", comment="#", names=names, dtype={1: str, 2: str})
    links["kind"] = links["kind"].map({"P": "pipe", "S": "short_pipe", "C": "compressor"})
    links["friction_factor"] = 0.11 * (links["rough"] / links["diameter_m"]) ** 0.25
    links["id"] = [
        f"{a}_{b}" if kind == "compressor" else f"link{i}"
        for i, (kind, a, b) in enumerate(links[["kind", "from", "to"]].to_numpy())
    ]

    def ours(name):
        for pattern, column in (
            (r"p_supply_(\d+)_bar", r"\1.set_pressure_bar"),
            (r"q_demand_(\d+)_kg_s", r"\1.demand_kg_s"),
            (r"p_discharge_(\w+)_bar", r"\1.set_outlet_pressure_bar"),
            (r"q_supply_(\d+)_kg_s", r"\1.injection_kg_s"),
            (r"q_compressor_(\w+)_kg_s", r"\1.flow_kg_s"),
            (r"p_(\d+)_bar", r"\1.pressure_bar"),
        ):
            name = re.sub(pattern, column, name)
        return name

    schedule, expected = (
        pd.read_csv(folder / name, index_col=0).rename(columns=ours)
        for name in ("inputs.csv", "outputs.csv")
    )
    schedule.index = expected.index = times(schedule.index)
    sources, users = (
        {name.split(".")[0] for name in schedule if quantity in name}
        for quantity in ("set_pressure", "demand")
    )
    gas = gaszoo.Gas(kelvin - 273.15, 1e3 * GAS_CONSTANT_J_MOL_K / specific, compressibility=1)
    return gaszoo.Network(nodes_of(links, sources, users), links, gas), schedule, expected


def morgen_errors(case, **resolution):
    """The largest differences in bar and in kg/s."""
    network, schedule, expected = morgen(case)
    states = gaszoo.simulate(network, schedule, **resolution)
    errors = {}
    for name in expected:
        pair = re.fullmatch(r"q_supply_(\d+)_plus_(\d+)_kg_s", name)
        ours = sum(states[f"{i}.injection_kg_s"] for i in pair.groups()) if pair else states[name]
        errors[name] = (ours - expected[name]).abs().max()
    errors = pd.Series(errors)
    return errors.filter(like="_bar").max(), errors.filter(like="_kg_s").max()


def lanl_gas(kelvin, gravity, compressibility):
    molar_mass = 28.96 * gravity * GAS_CONSTANT_J_MOL_K / 8.314
    return gaszoo.Gas(kelvin - 273.15, molar_mass, compressibility=compressibility)


def lanl_links(network):
    kinds = {
        "pipes": "pipe",
        "compressors": "compressor",
        "short_pipes": "short_pipe",
        "resistors": "short_pipe",
        "control_valves": "short_pipe",
    }
    return pd.DataFrame(
        {
            "id": f"{group}{key}",
            "kind": kind,
            "from": str(link.get("fr_node", link.get("from_node"))),
            "to": str(link["to_node"]),
            "length_m": link.get("length"),
            "diameter_m": link.get("diameter"),
            "friction_factor": link.get("friction_factor"),
        }
        for group, kind in kinds.items()
        for key, link in network.get(group, {}).items()
    )


def read_json(path):
    return json.loads(path.read_text())


def gastransim(case, seconds):
    folder = DATA / "references" / "gastransim" / case
    boundary = read_json(folder / "bc.json")
    settings = {k[:8]: v for k, v in read_json(folder / "params.json")["simulation_params"].items()}
    links = lanl_links(read_json(folder / "network.json"))
    gas = lanl_gas(settings["Temperat"], settings["Gas spec"], "ideal")
    held, drawn = boundary["boundary_pslack"]["1"], boundary["boundary_nonslack_flow"]["2"]
    rows = np.union1d(np.round(seconds, 3), [t for t in drawn["time"] if t < max(seconds)])
    schedule = pd.DataFrame(
        {
            "1.set_pressure_pa": np.interp(rows, held["time"], held["value"]),
            "2.demand_kg_s": np.interp(rows, drawn["time"], drawn["value"]),
        },
        times(rows),
    )
    return gaszoo.Network(nodes_of(links, {"1"}, {"2"}), links, gas), schedule


def relative_errors(ours, expected):
    """Pressure and flow errors over the columns of `expected`; flows divide by at least 1 kg/s."""
    errors = (ours[expected.columns] - expected).abs() / expected.abs().clip(lower=1)
    return tuple(errors.filter(like=unit).to_numpy().ravel() for unit in ("_bar", "_kg_s"))


def yamal_error_bar():
    """The largest difference in outlet pressure, after the reference's start-up wiggle."""
    expected = pd.read_csv(DATA / "references" / "gastransim" / "yamal" / "outlet_pressure.csv")
    seconds = (3600 * expected["time"]).round(3)
    states = gaszoo.simulate(*gastransim("yamal", seconds))
    ours = states["2.pressure_pa"][times(seconds)].to_numpy() / 1e5
    return (ours - expected["outlet_pressure"]).abs()[expected["time"] > 3].max()

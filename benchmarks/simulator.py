"""The simulator's error against other solvers, and its speed on 100 to 40,000 elements.

python benchmarks/simulator.py    errors need the data of docs/development.md; the steady-state
                                  comparison needs `pip install pandapipes`
"""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from timing import milliseconds, show, splu_milliseconds

import gaszoo
from gaszoo.engine.grid import build_grid

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import references


def accuracy():
    rows = []
    for case in ("triangle", "compressor-line", "belgium"):
        default, refined = (
            references.morgen_errors(case),
            references.morgen_errors(case, cell_km=0.5, step_s=5),
        )
        names = "bar", "kg/s", "bar at 0.5 km, 5 s", "kg/s at 0.5 km, 5 s"
        rows.append({"": f"morgen {case}"} | dict(zip(names, (*default, *refined), strict=True)))
    show(
        "Largest difference", [*rows, {"": "GasTranSim Yamal", "bar": references.yamal_error_bar()}]
    )

    folder = references.DATA / "examples" / "switching"
    schedule, expected = (
        gaszoo.read_table(folder / name) for name in ("schedule.csv", "states.csv")
    )
    states = gaszoo.simulate(gaszoo.read_network(folder / "network"), schedule)
    errors = zip(("pressure", "flow"), references.relative_errors(states, expected), strict=True)
    rows = [
        {"": name, "median": 100 * np.median(e), "p95": 100 * np.percentile(e, 95)}
        for name, e in errors
    ]
    show("A day with switching, against an independent solver, in %", rows)


def speed():
    cases = {f"generated, {n:,} elements": gaszoo.paper_case(n / 4171) for n in (100, 4171, 40_000)}
    days = {name: (case.network, gaszoo.random_schedules(*case)[0]) for name, case in cases.items()}
    if references.DATA.is_dir():
        days["morgen belgium"] = references.morgen("belgium")[:2]
    rows = []
    for name, (network, schedule) in days.items():
        grid = build_grid(network, 2.0)
        ms = milliseconds(partial(gaszoo.simulate, network, schedule), 1 if grid.cells > 2e4 else 5)
        splu_ms = splu_milliseconds(*grid.lanes.end_place.reshape(2, -1), grid.places)
        rows.append(
            {
                "": name,
                "cells": grid.cells,
                "24 h, ms": ms,
                "ns per cell and step": 1e6 * ms / 1440 / grid.cells,
                "times faster than one splu a step": splu_ms / (ms / 1440),
            }
        )
    show("One core, 2 km and 60 s, tables in and out", rows)


def steady_state_beside_pandapipes():
    import pandapipes
    from pandapipes.networks import schutterwald_gas

    theirs = schutterwald_gas()
    sinks = (
        theirs.sink.assign(flow=theirs.sink.mdot_kg_per_s * theirs.sink.scaling)
        .groupby("junction")
        .flow.sum()
    )
    source = theirs.ext_grid.iloc[0]
    pipes = theirs.pipe[theirs.pipe.in_service]
    bore_mm = (
        pipes["inner_diameter_mm"] if "inner_diameter_mm" in pipes else pipes["diameter_m"] * 1e3
    )
    links = pd.DataFrame(
        {"id": "p" + pipes.index.astype(str), "kind": "pipe",
         "from": pipes.from_junction, "to": pipes.to_junction,
         "length_km": pipes.length_km, "diameter_mm": bore_mm, "roughness_mm": pipes.k_mm}
    )  # fmt: skip
    ids = theirs.junction.index
    kinds = np.where(
        ids == source.junction, "source", np.where(ids.isin(sinks.index), "user", "junction")
    )
    nodes = pd.DataFrame({"id": ids, "kind": kinds, "elevation_m": theirs.junction.height_m})
    molar_mass = float(np.ravel(theirs.fluid.get_molar_mass())[0])
    network = gaszoo.Network(nodes, links, gaszoo.Gas(source.t_k - 273.15, molar_mass))
    commands = {f"{junction}.demand_kg_s": flow for junction, flow in sinks.items()}
    commands[f"{source.junction}.set_pressure_barg"] = source.p_bar
    schedule = pd.DataFrame([commands], references.times([0]))

    def drop(pressures):
        return 1e3 * (np.max(pressures) - np.min(pressures))

    peer_ms = milliseconds(partial(pandapipes.pipeflow, theirs), 21)
    our_ms = milliseconds(partial(gaszoo.simulate, network, schedule), 21)
    ours = gaszoo.simulate(network, schedule).filter(like=".pressure_").to_numpy()
    show(
        f"Steady state of Schutterwald, {len(nodes):,} nodes, warm",
        [
            {
                "": f"pandapipes {pandapipes.__version__}",
                "ms": peer_ms,
                "pressure range, mbar": drop(theirs.res_junction.p_bar),
            },
            {"": "gaszoo", "ms": our_ms, "pressure range, mbar": drop(ours)},
        ],
    )


if __name__ == "__main__":
    if references.DATA.is_dir():
        accuracy()
    speed()
    if find_spec("pandapipes"):
        steady_state_beside_pandapipes()

"""Seeded families of networks that are hard to solve, and the laws that any result must keep."""

import numpy as np
from builders import link, network, node_imbalance, pipe, schedule

import gaszoo

ROWS = 49
REAL = gaszoo.Gas()


def steps(rng, low, high):
    """A command that moves to a new level at random rows."""
    return rng.uniform(low, high, ROWS)[np.cumsum(rng.random(ROWS) < 0.2).clip(max=ROWS - 1)]


def switch(rng, off_share=0.3):
    return (steps(rng, 0, 1) > off_share).astype(float)


def line(rng, name, start, end):
    km = np.exp(rng.uniform(np.log(0.02), np.log(50)))
    return pipe(name, start, end, km, rng.choice([300, 600, 900]), roughness_mm=0.02)


def idle_user(rng):
    """A user that is often idle, behind a control, with or without a pipe of its own."""
    kind = rng.choice(["regulator", "compressor"])
    links = [pipe("in", "s", "u", 30, 600, roughness_mm=0.02), link("k", kind, "u", "a")]
    links.append(
        line(rng, "spur", "a", "u2") if rng.random() < 0.5 else link("v", "valve", "a", "u2")
    )
    commands = {
        "s.set_pressure_bar": steps(rng, 50, 65),
        "u.demand_kg_s": steps(rng, 0, 20),
        "u2.demand_kg_s": steps(rng, 1, 10) * switch(rng, 0.6),
        "k.set_outlet_pressure_bar": steps(rng, 30, 75),
    }
    return links, commands


def controls_in_series(rng):
    count = rng.integers(2, 5)
    links = [line(rng, "in", "s", "n0"), line(rng, "out", f"n{count}", "u")]
    commands = {"s.set_pressure_bar": steps(rng, 55, 70), "u.demand_kg_s": steps(rng, 0, 45)}
    shared_bar = steps(rng, 30, 60)
    for number in range(count):
        kind = rng.choice(["regulator", "regulator", "regulator", "compressor", "valve"])
        links.append(link(f"k{number}", kind, f"n{number}", f"n{number + 1}"))
        commands[f"k{number}.{'running' if kind == 'compressor' else 'open'}"] = switch(rng, 0.15)
        if kind == "regulator" and rng.random() < 0.25:
            commands[f"k{number}.set_flow_kg_s"] = steps(rng, 0, 50)
        elif kind != "valve":
            own_bar = shared_bar if rng.random() < 0.5 else steps(rng, 30, 65)
            commands[f"k{number}.set_outlet_pressure_bar"] = own_bar
    return links, commands


def controls_in_parallel(rng):
    kind = rng.choice(["regulator", "regulator", "compressor"])
    links = [line(rng, "in", "s", "a"), line(rng, "out", "z", "u")]
    commands = {"s.set_pressure_bar": steps(rng, 55, 65), "u.demand_kg_s": steps(rng, 0, 60)}
    lead_bar = steps(rng, 35, 45) + 30 * (kind == "compressor")
    apart_bar = rng.choice([0, 0.5])
    for number in range(rng.integers(2, 6)):
        limits = {"capacity_kg_s": rng.uniform(8, 30)}
        if kind == "compressor":
            limits |= {"bypass": 0, "max_power_mw": rng.uniform(0.2, 2)}
        links.append(link(f"k{number}", kind, "a", "z", **limits))
        commands[f"k{number}.set_outlet_pressure_bar"] = lead_bar - apart_bar * number
        commands[f"k{number}.{'running' if kind == 'compressor' else 'open'}"] = switch(rng, 0.2)
    return links, commands


def station_maze(rng):
    """Controls, valves and resistors joined at random, with no pipe among them."""
    nodes = rng.integers(4, 9)
    links = [line(rng, "in", "s", "n0")]
    commands = {"s.set_pressure_bar": steps(rng, 55, 70)}
    ends = [(rng.integers(node), node) for node in range(1, nodes)]
    ends += [np.sort(rng.choice(nodes, 2, replace=False)) for _ in range(rng.integers(4))]
    for number, (start, end) in enumerate(ends):
        kind = rng.choice(["regulator", "valve", "resistor"], p=[0.5, 0.3, 0.2])
        more = {}
        if kind == "resistor":
            by_drag = {"drag_factor": rng.uniform(1, 100), "diameter_mm": 300}
            more = by_drag if rng.random() < 0.5 else {"pressure_loss_bar": rng.uniform(0.2, 2)}
        else:
            commands[f"k{number}.open"] = switch(rng, 0.2)
        if kind == "regulator":
            commands[f"k{number}.set_outlet_pressure_bar"] = steps(rng, 20, 65)
        links.append(link(f"k{number}", kind, f"n{start}", f"n{end}", **more))
    for node in rng.choice(np.arange(1, nodes), 3, replace=False):
        piped = line(rng, f"out{node}", f"n{node}", f"u{node}")
        links.append(
            piped
            if rng.random() < 0.6
            else link(f"out{node}", "short_pipe", f"n{node}", f"u{node}")
        )
        commands[f"u{node}.demand_kg_s"] = steps(rng, 0, 15) * switch(rng)
    return links, commands


FAMILIES = (idle_user, controls_in_series, controls_in_parallel, station_maze)


def hard_case(family, seed):
    links, commands = family(np.random.default_rng(seed))
    return network(*links, gas=REAL), schedule(commands)


def random_day(seed):
    net, typical = gaszoo.random_case(seed)
    variation = gaszoo.Variation(("paper", "anytime", "daily")[seed % 3])
    return net, gaszoo.random_schedules(net, typical, variation=variation, seed=seed)[0]


def street_grid(side, seed):
    """A square mesh of old pipes at 4 bar, where many streets carry almost nothing."""
    rng = np.random.default_rng(seed)
    names = np.array([f"{'u' if rng.random() < 0.4 else 'n'}{i}" for i in range(side * side)])
    feeds = rng.choice(side * side, 1 + side // 40, replace=False)
    names[feeds] = [f"s{i}" for i in feeds]
    grid = names.reshape(side, side)
    pairs = [
        *zip(grid[:, :-1].ravel(), grid[:, 1:].ravel(), strict=True),
        *zip(grid[:-1].ravel(), grid[1:].ravel(), strict=True),
    ]
    links = [
        pipe(f"p{i}", *pair, rng.uniform(0.05, 0.25), rng.choice([63, 110, 200]), roughness_mm=0.5)
        for i, pair in enumerate(pairs)
    ]
    heights = {name: {"elevation_m": rng.uniform(0, 10)} for name in names}
    users = [name for name in names if name[0] == "u"]
    commands = {
        f"{name}.demand_kg_s": rng.uniform(0, 0.6 * len(feeds) / len(users)) for name in users
    }
    commands |= {f"{name}.set_pressure_bar": 4.0 for name in names[feeds]}
    return network(*links, gas=REAL, **heights), schedule(commands)


def highest_possible_bar(net, table):
    """What a source or compressor could give, at the foot of the highest slope."""
    kinds = net.links.set_index("id")["kind"]
    given = table.filter(regex=r"\.set_(?:outlet_)?pressure_bar").max()
    is_regulator = [kinds.get(name.partition(".")[0]) == "regulator" for name in given.index]
    top_bar = given[~np.array(is_regulator)].max()
    suppliers = [name.partition(".")[0] for name in table.filter(like=".supply_")]
    top_bar = max([top_bar, *net.nodes.set_index("id")["max_pressure_bar"][suppliers]])
    top_bar *= table.filter(like=".set_ratio").max().prod()
    return top_bar * np.exp(np.ptp(np.nan_to_num(net.node["elevation_m"])) / 9000)


def broken_laws(net, table, states, surge=0.01):
    """`surge` is the share by which the gas's inertia may carry a pressure past its source's."""
    bar = states[[f"{node}.pressure_bar" for node in net.node["id"]]].to_numpy()
    checks = {
        "a node does not balance": node_imbalance(net, states) > 1e-5,
        "below the air": (bar < (1 - surge) * net.air_bar).any(),
        "above any source": bar.max() > (1 + surge) * highest_possible_bar(net, table),
        "not finite": not np.isfinite(states.to_numpy()).all(),
    }
    return [law for law, is_broken in checks.items() if is_broken]

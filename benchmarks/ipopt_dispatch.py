"""The problem that `optimize` solved, written out whole for IPOPT through CasADi.

It has the same cells, half steps, cost, smoothing, limits and margins. IPOPT is also handed what
`optimize` had to find for itself: which units are available, which condition each regulator is
in, and the fine simulator's corrections to the limits. Only the pipes' stated friction is modelled.
"""

import time

import casadi as ca
import numpy as np
from scipy import sparse

from gaszoo.elements import pipe
from gaszoo.elements.compressor import head_j_kg
from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.engine.grid import build_grid
from gaszoo.engine.start import snapshots_from_rows
from gaszoo.network.layout import layout_of
from gaszoo.operations.dispatch.levers import SMOOTHING
from gaszoo.operations.dispatch.limits import EndLimit, PressureLimit

# Rounds the corner of |flow|, as IPOPT needs second derivatives.
SMOOTH_KG_S = 1e-1
# Pressures and flows are scaled to the order of 1. In bar and kg/s IPOPT crawls.
SCALE = 100.0
OPTIONS = {"print_level": 0, "sb": "yes", "tol": 1e-4, "mu_init": 1e-3}
OPTIONS |= {"mumps_permuting_scaling": 0, "mumps_scaling": 0}


class Model:
    """One implicit half step, on points (merged nodes and cuts) and cells."""

    def __init__(self, problem):
        self.network = network = problem.checker.network
        self.layout = layout = layout_of(network)
        self.grid = grid = build_grid(network, problem.checker.request.physics.cell_km)
        assert not grid.coefficients[pipe.COLEBROOK].any(), "state each pipe's friction_factor"
        assert layout.joints.start == layout.regulators.stop, "resistors are not modelled"
        is_open = problem.commands.on[:, layout.joints]
        assert (is_open == is_open[0]).all(), "valves must stay as they are"
        of_node = network.components(layout.devices[layout.joints][is_open[0]])
        self.point = np.r_[of_node, of_node.max() + 1 + np.arange(grid.places - grid.nodes)]
        self.points = self.point.max() + 1
        self.ends = self.point[grid.lanes.end_place].reshape(2, -1)
        self.terminals = self.point[layout.terminals]
        controls = layout.devices[: layout.joints.start]
        self.inlets = self.point[network.link_from[controls]]
        self.outlets = self.point[network.link_to[controls]]
        self.equipment = len(self.terminals) + len(controls)
        self.volume_m3 = np.bincount(
            self.ends.ravel(), np.tile(grid.coefficients[pipe.END_VOLUME_M3], 2), self.points
        )

    def density(self, bar):
        """And its slope."""
        terms = list(enumerate(self.network.gas.density_polynomial))
        over_bar = slope = 0
        for power, coefficient in reversed(terms):
            over_bar = coefficient + bar * over_bar
            slope = (power + 1) * coefficient + bar * slope
        return bar * over_bar, slope

    def _at(self, points):
        ones = np.ones(len(points))
        matrix = sparse.csc_matrix((ones, (points, range(len(points)))), (self.points, len(points)))
        return ca.DM(matrix)

    def residual(self):
        bar, past_bar = (ca.SX.sym(name, self.points) for name in "pP")
        flow, past_flow = (ca.SX.sym(name, self.grid.cells) for name in "qQ")
        passed = ca.SX.sym("e", self.equipment)
        rate = ca.SX.sym("r")
        cell = self.grid.coefficients
        density, slope = self.density(bar)
        near, far = self.ends.tolist()
        drop = bar[near] - bar[far]
        mean = (density[near] + density[far]) / 2 + drop * (slope[far] - slope[near]) / 12
        friction = cell[pipe.QUADRATIC] * flow * ca.sqrt(flow**2 + SMOOTH_KG_S**2)
        speeding = cell[pipe.INERTIA] * rate * (flow - past_flow)
        momentum = drop - mean * cell[pipe.CLIMB] - speeding - friction / mean
        feeds = ca.horzcat(self._at(self.terminals), self._at(self.outlets) - self._at(self.inlets))
        inflow = (self._at(self.ends[1]) - self._at(self.ends[0])) @ flow + feeds @ passed
        mass = self.volume_m3 * rate * (density - self.density(past_bar)[0]) - inflow
        given = [bar, flow, passed, past_bar, past_flow, rate]
        return ca.Function("step", given, [ca.vertcat(mass, momentum)])

    def linepack_kg(self, bar):
        near, far = (self.density(bar[side])[0] for side in self.ends.tolist())
        held = near + far + (near - far) ** 2 / (3 * (near + far))
        return ca.dot(ca.DM(self.grid.coefficients[pipe.END_VOLUME_M3]), held)

    def state(self, rows):
        """Pressures, cells' flows and equipment's flows, each [n, rows]."""
        snapshot = snapshots_from_rows(self.network, self.grid, rows)
        bar = np.zeros((self.points, len(rows)))
        bar[self.point] = snapshot.place_bar.T
        return bar, snapshot.cell_flow.T, snapshot.equipment_flow.T


def at_halves(at_knots):
    """[knots, ...] as [2 * steps, ...]"""
    middles = (at_knots[:-1] + at_knots[1:]) / 2
    return np.stack([middles, at_knots[1:]], axis=1).reshape(-1, *at_knots.shape[1:])


def solve(search, most_s=600):
    """The ratios [knots, stations], the CPU seconds to build and to solve, and IPOPT's status."""
    began = time.process_time()
    problem = search.problem
    model = Model(problem)
    layout = model.layout
    compressors = problem.compressors
    timeline = problem.checker.timeline
    halves = 2 * timeline.steps
    planned = problem.checker.planned.states[timeline.knot_samples]
    start = model.state(planned[:1])
    guess = model.state(at_halves(planned))
    parts = [ca.MX.sym(name, *part.shape) for name, part in zip("pqe", guess, strict=True)]
    bar, flow, passed = (SCALE * part for part in parts)
    low = [
        np.full(part.shape, least)
        for part, least in zip(guess, (0.5, -np.inf, -np.inf), strict=True)
    ]
    high = [np.full(part.shape, np.inf) for part in guess]
    least_ratio, most_ratio = (bound.T for bound in problem.bounds(search.choice))
    ratio = ca.MX.sym("ratio", *least_ratio.shape)

    rate = np.repeat(2 / np.diff(timeline.knots_s), 2)[None]
    past = ca.horzcat(start[0], bar[:, :-1]), ca.horzcat(start[1], flow[:, :-1])
    zeros = [ca.vec(model.residual().map(halves)(bar, flow, passed, *past, rate))]
    rooms = []

    setpoints = at_halves(problem.commands.setpoints)
    on = np.repeat(search.choice.on[:-1], 2, axis=0)
    found = np.repeat(search.point().states[1:], 2, axis=0)
    _fix_terminals(model, setpoints, low, high)
    blend = at_halves(np.eye(timeline.steps + 1)).T
    first = len(layout.terminals)
    for device in range(layout.joints.start):
        link = layout.devices[device]
        inlet, outlet = (bar[int(side[device]), :] for side in (model.inlets, model.outlets))
        is_on = on[:, device]
        is_shut = ~is_on
        if device < layout.compressors.stop:
            is_shut &= not compressors.has_bypass[device]
            raised = ratio[int(compressors.station[device]), :] @ ca.sparsify(ca.DM(blend))
            gap = outlet - (1 + is_on[None] * (raised - 1)) * inlet
            is_tied = ~is_shut
            partners = np.flatnonzero(compressors.station[:device] == compressors.station[device])
            if len(partners):
                gap = passed[first + device, :] - passed[first + int(partners[0]), :]
            low[2][first + device, is_on] = 0.0
            most_bar = model.network.link["max_outlet_pressure_bar"][link]
            high[0][model.outlets[device]] = np.fmin(high[0][model.outlets[device]], most_bar)
        else:
            kg_s = found[:, layout.device_flow.start + device]
            drop_bar = (
                found[:, model.network.link_from[link]] - found[:, model.network.link_to[link]]
            )
            is_shut |= kg_s < 1e-9
            is_tied = ~is_shut & (drop_bar < 1e-4)
            holds = ~is_shut & ~is_tied
            gap = outlet - inlet
            wanted = setpoints[:, first + device]
            by_flow = holds & ~np.isnan(wanted[:, FLOW])
            by_bar = holds & ~by_flow
            low[2][first + device, by_flow] = high[2][first + device, by_flow] = wanted[
                by_flow, FLOW
            ]
            zeros.append(
                ca.vec(outlet[0, np.flatnonzero(by_bar).tolist()]) - wanted[by_bar, PRESSURE]
            )
        low[2][first + device, is_shut] = high[2][first + device, is_shut] = 0.0
        zeros.append(ca.vec(gap[0, np.flatnonzero(is_tied).tolist()]))

    at_knots = ca.horzcat(start[0], bar[:, 1::2])
    for penalty in search.penalties:
        limit = penalty.limit
        allowed = -(penalty.margin + penalty.defect)
        if isinstance(limit, PressureLimit):
            squared = limit.bound**2 + 2 * limit.sign * allowed * limit.size**2
            tighten, bounds = (np.minimum, high[0]) if limit.sign > 0 else (np.maximum, low[0])
            tighten.at(bounds[:, 1::2], model.point[limit.slots], np.sqrt(squared.clip(min=0)).T)
        elif isinstance(limit, EndLimit):
            held_kg = model.linepack_kg(bar[:, -1])
            rooms.append(1e3 * (allowed[0] - (limit.least_kg - held_kg) / limit.size_kg))

    units = layout.compressors
    inlet_bar, outlet_bar = (
        at_knots[side[units].tolist(), :] for side in (model.inlets, model.outlets)
    )
    mean_bar, mean_ratio = ((x[:, :-1] + x[:, 1:]) / 2 for x in (inlet_bar, outlet_bar / inlet_bar))
    efficiency = np.nan_to_num(model.network.link["efficiency"][layout.devices[units]], nan=0.8)
    per_w = search.choice.on[:-1, units] * timeline.spans_h[:, None] / efficiency / 1e6
    head = head_j_kg(mean_bar, mean_ratio, model.density(mean_bar)[0])
    energy = ca.dot(ca.DM(per_w.T), head * passed[first : first + units.stop, 1::2])
    change = (outlet_bar[:, 1:] - outlet_bar[:, :-1]) ** 2
    weights = (
        SMOOTHING / timeline.spans_h.mean() / timeline.spans_h / start[0][model.outlets[units]] ** 2
    )
    cost = energy / problem.costs.unit + ca.dot(ca.DM(weights), change) / 2

    equalities = ca.vertcat(*zeros)
    constraints = ca.vertcat(equalities, *rooms)
    unknowns = ca.veccat(*parts, ratio)
    solver = ca.nlpsol(
        "dispatch",
        "ipopt",
        {"x": unknowns, "f": cost, "g": constraints},
        {"print_time": False, "ipopt": OPTIONS | {"max_cpu_time": float(most_s)}},
    )
    built = time.process_time()
    answer = solver(
        x0=_flat(guess, problem.planned.values.T),
        lbx=_flat(low, least_ratio),
        ubx=_flat(high, most_ratio),
        lbg=0,
        ubg=np.r_[np.zeros(equalities.numel()), np.full(len(rooms), np.inf)],
    )
    solved = time.process_time()
    ratios = answer["x"].full().ravel()[-ratio.numel() :].reshape(-1, ratio.shape[0])
    return ratios, built - began, solved - built, solver.stats()["return_status"]


def _fix_terminals(model, setpoints, low, high):
    for terminal, point in enumerate(model.terminals):
        wanted = setpoints[:, terminal]
        if np.isnan(wanted[:, PRESSURE]).all():
            low[2][terminal] = high[2][terminal] = wanted[:, FLOW]
        else:
            low[0][point] = high[0][point] = wanted[:, PRESSURE]


def _flat(states, ratios):
    return np.concatenate([*(part.ravel("F") / SCALE for part in states), ratios.ravel("F")])

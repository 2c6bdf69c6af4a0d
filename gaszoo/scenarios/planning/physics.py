"""A steady network in terms of potential, the integral of density over pressure.

Potential is scaled to be about the square of the pressure in bar. In its terms the friction of a
real gas depends on the flow alone, so a pipe's law has one nonlinear part.
"""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from gaszoo.elements import pipe
from gaszoo.elements.kind import CHANNELS
from gaszoo.elements.node import HIGHEST_BAR
from gaszoo.elements.resistor import RESISTOR
from gaszoo.engine.density import density_kg_m3
from gaszoo.engine.grid import build_grid
from gaszoo.jit import in_place_kernel
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

_BARS = np.geomspace(1e-3, HIGHEST_BAR, 20_000)
_LEAST_BAR = 1.0
_STILL_KG_S = 1e-6


class Tangents(NamedTuple):
    """Per link: outlet potential = `offset` + `per_inlet` * inlet potential + `per_flow` * flow."""

    offset: np.ndarray
    per_inlet: np.ndarray
    per_flow: np.ndarray


class Physics:
    """The engine's laws, for pipes in one piece."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layout = layout_of(network)
        self._grid = build_grid(network, np.inf)
        self._pipes = self._grid.coefficients[:, np.argsort(self._grid.lanes.pipe_of_cell)].copy()
        self._per_integral = 2 / network.gas.density_polynomial[0]
        slope = self.per_bar(_BARS)
        self._potentials = cumulative_trapezoid(slope, _BARS, initial=0) + _BARS[0] ** 2

    def potential(self, bar: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(bar, _BARS, self._potentials))

    def bar(self, potential: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(potential, self._potentials, _BARS))

    def per_bar(self, bar: np.ndarray) -> np.ndarray:
        """The slope of the potential."""
        return self._per_integral * density_kg_m3(self.network.gas, bar)

    def pipe_tangents(self, potential: np.ndarray, flow: np.ndarray, least_m_s: float) -> Tangents:
        """Exact at this state. Slower gas gets the slope that it would have at `least_m_s`."""
        pipes = self.layout.pipes
        ends = potential[[self.network.link_from[pipes], self.network.link_to[pipes]]]
        middle = ends.mean(axis=0).clip(min=_LEAST_BAR**2)
        density = density_kg_m3(self.network.gas, self.bar(middle))
        least_kg_s = least_m_s * density * self._pipes[pipe.AREA_M2]
        flow = flow[pipes]
        force = self._friction(flow)[0]
        slope = self._friction(np.maximum(np.abs(flow), least_kg_s))[1]
        # The weight of the gas goes with the square of its density, and so with the potential.
        weight = self._per_integral * density**2 * self._pipes[pipe.CLIMB] / middle / 2
        per_force = self._per_integral / (1 + weight)
        return Tangents(
            per_force * (slope * flow - force), (1 - weight) / (1 + weight), -per_force * slope
        )

    def _friction(self, flow: np.ndarray) -> np.ndarray:
        found = np.empty((2, len(flow)))
        _friction(self._pipes, np.ascontiguousarray(flow), found)
        return found

    def resistor_tangents(self, potential: np.ndarray, flow: np.ndarray) -> Tangents:
        resistors = self.layout.of_kind[RESISTOR.name]
        links = self.layout.devices[resistors]
        settings = self._grid.equipment.settings[self.layout.actuators_of(resistors)]
        drag, loss_bar = settings[:, CHANNELS : CHANNELS + 2].T
        ends = potential[[self.network.link_from[links], self.network.link_to[links]]]
        ends_bar = self.bar(ends).clip(min=_LEAST_BAR)
        flow = flow[links]
        per_bar = self.per_bar(ends_bar.mean(axis=0))
        per_square = per_bar * drag / density_kg_m3(self.network.gas, ends_bar.max(axis=0))
        loss = per_bar * loss_bar * np.sign(flow) * (np.abs(flow) > _STILL_KG_S)
        return Tangents(
            per_square * flow * np.abs(flow) - loss,
            np.ones(len(links)),
            -2 * per_square * np.abs(flow),
        )


@in_place_kernel
def _friction(pipes: np.ndarray, flow: np.ndarray, found: np.ndarray) -> None:
    for number in range(len(flow)):
        friction = pipe.friction_in(pipes, number, flow[number])
        found[0, number] = friction.force
        found[1, number] = friction.slope

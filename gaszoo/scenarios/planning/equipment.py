"""What compressors, regulators and storage sites can do, in the planner's terms."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from gaszoo.elements.losses import SIDES, drag_coefficient
from gaszoo.elements.storage import INTAKE_CURVE, WITHDRAWAL_CURVE, WORKING_KG, rate_of
from gaszoo.engine.density import density_kg_m3
from gaszoo.engine.duty import duties
from gaszoo.engine.grid import equipment_of
from gaszoo.engine.parameters import link_attributes
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.scenarios.planning.physics import Physics, Tangents

_LASTING_S = 86_500.0  # a day, and a little
# A compressor is planned up to this share of its full load.
_SURE_LOAD = 0.998
# The limit of an idle compressor is taken from a task this small: its lift, and its flow.
_LEAST_LIFT_SHARE = 0.03
_LEAST_KG_S = 0.1
_LOG_REACH = np.log(30.0)
_HALVINGS = 24
_NUDGE = 1e-5
_MOST_FUEL_SHARE = 0.5


class Wall(NamedTuple):
    """Per compressor, a limit on its ends' potentials and its flow, as in `Conditions`."""

    per_inlet: np.ndarray
    per_outlet: np.ndarray
    per_flow: np.ndarray
    bound: np.ndarray


def _task(physics: Physics, potential: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """[3, compressors]: the inlet's pressure, the outlet's, and the flow."""
    network = physics.network
    links = physics.layout.devices[physics.layout.compressors]
    ends_bar = physics.bar(potential[[network.link_from[links], network.link_to[links]]])
    return np.vstack([ends_bar.clip(min=1), flow[links]])


def load_wall(physics: Physics, potential: np.ndarray, flow: np.ndarray) -> Wall:
    """The tangent of each full load, where the present task reaches it as it grows or shrinks."""
    inlet_bar, outlet_bar, flow_kg_s = _task(physics, potential, flow)
    lift_bar = np.maximum(outlet_bar - inlet_bar, _LEAST_LIFT_SHARE * inlet_bar)
    flow_kg_s = np.abs(flow_kg_s).clip(min=_LEAST_KG_S)

    def grown(log_size: np.ndarray) -> np.ndarray:
        size = np.exp(log_size)
        return np.stack([inlet_bar, inlet_bar + size * lift_bar, size * flow_kg_s])

    def load(task: np.ndarray) -> np.ndarray:
        return duties(physics.network, task[0], task[1], task[2]).load

    log_size = np.zeros(len(inlet_bar))
    for halving in range(1, _HALVINGS):
        log_size += np.where(load(grown(log_size)) < _SURE_LOAD, 1, -1) * _LOG_REACH / 2**halving
    task = grown(log_size)
    at_wall = load(task)
    slopes = np.stack([load(task * (1 + _NUDGE * axis[:, None])) - at_wall for axis in np.eye(3)])
    slopes /= _NUDGE * task
    slopes[:2] /= physics.per_bar(task[:2])
    task[:2] = physics.potential(task[:2])
    bound = _SURE_LOAD - at_wall + (slopes * task).sum(axis=0)
    # In units of the inlet's potential, and blank where no limit is within reach.
    scale = np.where(at_wall > 0.9 * _SURE_LOAD, task[0], 0.0)
    return Wall(*np.nan_to_num(scale * np.vstack([slopes, bound])))


def fuel_shares(physics: Physics, potential: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Per compressor, what it burns of each kilogram that it passes, if it runs at this state."""
    task = _task(physics, potential, flow)
    fuel_kg_s = np.nan_to_num(duties(physics.network, task[0], task[1], task[2]).fuel_kg_s)
    return (fuel_kg_s / task[2].clip(min=1e-9)).clip(0, _MOST_FUEL_SHARE)


class RegulatorLosses:
    """What regulators lose in their own filters and piping, however wide they open."""

    def __init__(self, physics: Physics) -> None:
        self._physics = physics
        self._links = physics.layout.devices[physics.layout.regulators]
        given = {
            name: column[self._links] for name, column in link_attributes(physics.network).items()
        }
        self._fixed_bar = np.sum([given[f"{side}_pressure_loss_bar"] for side in SIDES], axis=0)
        self._drag = np.stack(
            [
                drag_coefficient(given[f"{side}_drag_factor"], given[f"{side}_drag_bore_mm"])
                for side in SIDES
            ]
        )
        has_losses = self._fixed_bar + self._drag.sum(axis=0) > 0
        # Without a set point, these pass the gas through a bypass that loses nothing.
        self.can_be_spared = has_losses & (given["bypass"] > 0)

    def tangents(self, potential: np.ndarray, flow: np.ndarray) -> Tangents:
        """Of the highest outlet potential that each gives."""
        physics = self._physics
        network = physics.network
        inlet = potential[network.link_from[self._links]].clip(min=1)
        inlet_bar = physics.bar(inlet)
        flow = flow[self._links].clip(min=0)
        outlet_bar = (inlet_bar - self._fixed_bar).clip(min=1)
        for _ in range(3):
            density = density_kg_m3(network.gas, np.stack([inlet_bar, outlet_bar]))
            drag = (self._drag / density).sum(axis=0)
            outlet_bar = (inlet_bar - self._fixed_bar - drag * flow**2).clip(min=inlet_bar / 4)
        per_inlet = physics.per_bar(outlet_bar) / physics.per_bar(inlet_bar)
        per_flow = -2 * drag * flow * physics.per_bar(outlet_bar)
        offset = physics.potential(outlet_bar) - per_inlet * inlet - per_flow * flow
        return Tangents(offset, per_inlet, per_flow)


def lasting_rates_kg_s(network: Network) -> np.ndarray:
    """[2, terminals]: the most that each can give, and take in, for a whole day, or NaN."""
    layout = layout_of(network)
    equipment = equipment_of(network)
    most = np.full((2, len(layout.terminals)), np.nan)
    most[0] = network.node["max_supply_kg_s"][layout.terminals]
    for site, inventory_kg in zip(layout.storages, equipment.stated_inventory_kg, strict=True):
        settings = equipment.settings[site]
        most[0, site] = _lasting_rate_kg_s(settings, WITHDRAWAL_CURVE, inventory_kg)
        most[1, site] = _lasting_rate_kg_s(
            settings, INTAKE_CURVE, settings[WORKING_KG] - inventory_kg
        )
    return most


def _lasting_rate_kg_s(settings: np.ndarray, curve: int, left_kg: float) -> float:
    def spare_kg_s(kg_s: float) -> float:
        return rate_of(settings, curve, left_kg - kg_s * _LASTING_S, 0.0).kg_s - kg_s

    return brentq(spare_kg_s, 0, 1.001 * left_kg / _LASTING_S) if left_kg > 0 else 0.0

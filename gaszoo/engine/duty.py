"""What each compressor does at given states: for reports, for costs and for their gradients."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gaszoo.elements import station
from gaszoo.elements.machine import CONFIGURATION
from gaszoo.elements.station import duty_of, is_idle
from gaszoo.engine.density import DensityCurve, gas_at
from gaszoo.engine.grid import equipment_of
from gaszoo.jit import in_place_kernel
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.units import ZERO_CELSIUS_K

_NUDGE = 1e-7


class Duties(NamedTuple):
    """Each is [..., compressors]. An idle station has no power, fuel or load, and NaN otherwise.

    Args:
        shaft_power_mw: Of all its units, with what they recycle and throttle.
        fuel_kg_s: Zero unless a drive burns gas.
        load: The largest share that it uses of its speed, flow, drive power or torque.
        speed_rpm: Of its fastest unit. NaN without a map.
        head_kj_kg: Isentropic, over all stages.
        efficiency: Isentropic.
        recycle_kg_s: What its units send back to their inlets, to keep clear of surge.
        surge_margin: The least flow of a unit over its surge flow, less 1. Below 0 it recycles.
        choke_margin: The head that is wanted over the least on the map, less 1. Below 0 it
            throttles.
        configuration: Its number among `network.stations.configuration_names`.
    """

    shaft_power_mw: Any
    fuel_kg_s: Any
    load: Any
    speed_rpm: Any
    head_kj_kg: Any
    efficiency: Any
    recycle_kg_s: Any
    surge_margin: Any
    choke_margin: Any
    configuration: Any


@lru_cache(maxsize=16)
def compressor_settings(network: Network) -> np.ndarray:
    """[compressors, settings], without set points."""
    layout = layout_of(network)
    return equipment_of(network).settings[layout.actuators_of(layout.compressors)]


def duties(
    network: Network,
    inlet_bar: Any,
    outlet_bar: Any,
    flow_kg_s: Any,
    air_c: Any = np.nan,
    density_factor: Any = 1.0,
) -> Duties:
    """Of arrays [..., compressors], or of what broadcasts to that.

    Args:
        network: Whose compressors these are.
        inlet_bar: At each one's `from` node.
        outlet_bar: At its `to` node.
        flow_kg_s: Through it.
        air_c: NaN for its own `air_temperature_c`.
        density_factor: The density of the gas at its inlet, over that of the network's own.
    """
    settings = compressor_settings(network).copy()
    air_k = np.add(air_c, ZERO_CELSIUS_K)
    parts = inlet_bar, outlet_bar, flow_kg_s, air_k, density_factor, np.zeros(len(settings))
    given = np.stack(np.broadcast_arrays(*parts)[:-1], axis=-1, dtype=float)
    found = np.full((*given.shape[:-1], len(Duties._fields)), np.nan)
    if given.size:
        curve = DensityCurve(network.gas.density_polynomial, float(network.gas.fitted_up_to_bar))
        flat = [np.ascontiguousarray(a).reshape(-1, *a.shape[-2:]) for a in (given, found)]
        _fill_duties(curve, settings, network.stations.machines, *flat)
    return Duties(*np.moveaxis(found, -1, 0))


def duties_in(
    network: Network, rows: Any, air_c: Any = np.nan, density_factor: Any = 1.0
) -> Duties:
    """Of rows of states [..., S]. Given a tensor, it returns tensors that have gradients."""
    layout = layout_of(network)
    links = layout.devices[layout.compressors]
    given = [
        rows[..., network.link_from[links].astype(int)],
        rows[..., network.link_to[links].astype(int)],
        rows[..., layout.device_flow][..., layout.compressors],
    ]
    if isinstance(rows, np.ndarray):
        return duties(network, given[0], given[1], given[2], air_c, density_factor)

    values = np.stack([part.detach().numpy() for part in given])
    nudges = _NUDGE * (np.abs(values) + 1e-3)
    # The first case is the states as they are, and each of the others has one of them nudged.
    cases = np.stack([values] * (1 + len(given)), axis=1)
    for number in range(len(given)):
        cases[number, 1 + number] += nudges[number]
    found = np.stack(duties(network, cases[0], cases[1], cases[2], air_c, density_factor))
    tensors = rows.new_tensor(found[:, 0])
    for number, part in enumerate(given):
        with np.errstate(invalid="ignore"):
            slopes = (found[:, 1 + number] - found[:, 0]) / nudges[number]
        # A slope across a jump, as from idling to running, means nothing.
        is_smooth = (
            np.abs(slopes * nudges[number]) <= 1e-2 * np.abs(found[:, 0]) + 1e-4
        ) & np.isfinite(slopes)
        tensors = tensors + rows.new_tensor(np.where(is_smooth, slopes, 0.0)) * (
            part - part.detach()
        )
    return Duties(*tensors)


@in_place_kernel
def _fill_duties(
    curve: DensityCurve,
    settings: np.ndarray,
    machines: np.ndarray,
    given: np.ndarray,
    found: np.ndarray,
) -> None:
    """`given` and `found` are [cases, compressors, n]: what `duties` takes and returns."""
    for case in range(given.shape[0]):
        for compressor in range(given.shape[1]):
            own = settings[compressor]
            here = given[case, compressor]
            out = found[case, compressor]
            inlet = gas_at(curve, here[0], here[4])
            outlet = gas_at(curve, here[1], here[4])
            if is_idle(own, inlet.bar, outlet.bar, here[2]):
                out[0] = out[1] = out[2] = 0.0
                continue
            if not inlet.bar + outlet.bar + here[2] > 0:
                continue
            own[station.AIR_K] = here[3]
            duty = duty_of(own, machines, inlet, outlet, here[2])
            values = (
                duty.shaft_kw / 1e3,
                duty.fuel_kw * own[station.FUEL_KG_PER_KJ],
                duty.load,
                duty.speed_rpm,
                duty.head_kj_kg,
                duty.efficiency,
                duty.recycle_kg_s,
                duty.surge_margin,
                duty.choke_margin,
                machines[duty.first_machine, CONFIGURATION] if duty.machine_count else np.nan,
            )
            for field in range(len(values)):
                out[field] = values[field]

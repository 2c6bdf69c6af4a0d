"""What the user asks of a schedule, checked and turned into arrays."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from gaszoo.elements.kind import FLOW, PRESSURE
from gaszoo.errors import InputError, suggest
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

PerElement = float | Mapping[str, float] | None


class Rules(NamedTuple):
    """Arrays are per actuator, with NaN where nothing is stated."""

    is_moved: np.ndarray
    max_ramp_bar_h: np.ndarray
    min_run_h: np.ndarray
    min_rest_h: np.ndarray
    linepack_t: float | None

    def moved_units(self, network: Network) -> np.ndarray:
        """The compressors that are moved, by their numbers among the compressors."""
        layout = layout_of(network)
        return np.flatnonzero(self.is_moved[layout.actuators_of(layout.compressors)])

    def moved_others(self, network: Network, setpoints: np.ndarray) -> np.ndarray:
        """The other actuators that are moved. A regulator with no set point stays wide open."""
        layout = layout_of(network)
        is_moved = self.is_moved & ~np.isnan(setpoints[:, [PRESSURE, FLOW]]).all(axis=1)
        is_moved[layout.actuators_of(layout.compressors)] = False
        return np.flatnonzero(is_moved)


def actuator_ids(network: Network) -> np.ndarray:
    layout = layout_of(network)
    return np.r_[layout.terminal_ids, layout.device_ids][: layout.actuators]


def moved_actuators(network: Network, controls: Iterable[str], keep: Iterable[str]) -> np.ndarray:
    """Per actuator, whether `controls` names it or its kind, and `keep` does not."""
    kinds = _kinds(network)
    ids = actuator_ids(network)
    choices = kinds | {ids[number]: number for group in kinds.values() for number in group}
    is_moved = np.zeros(len(ids), bool)
    for argument, names, value in (("controls", controls, True), ("keep", keep, False)):
        for name in [names] if isinstance(names, str) else names:
            if name not in choices:
                raise InputError(
                    f"{argument} has '{name}', which is none of {', '.join(kinds)}, nor the id of "
                    f"one of those.{suggest(str(name), choices)}"
                )
            is_moved[choices[name]] = value
    return is_moved


def per_actuator(network: Network, argument: str, given: PerElement, *kinds: str) -> np.ndarray:
    """One number for all the actuators of these kinds, or numbers by id."""
    ids = actuator_ids(network)
    numbers = np.concatenate([_kinds(network)[kind] for kind in kinds])
    values = np.full(len(ids), np.nan)
    if isinstance(given, Mapping):
        number_of = dict(zip(ids[numbers], numbers, strict=True))
        for name, value in given.items():
            if name not in number_of:
                raise InputError(
                    f"{argument} has '{name}', which is not among the network's "
                    f"{' or '.join(kinds)}.{suggest(str(name), number_of)}"
                )
            values[number_of[name]] = not_negative(f"{argument} of {name}", value)
    elif given is not None:
        values[numbers] = not_negative(argument, given)
    return values


def not_negative(argument: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{argument} is {value!r}, but must be a number of 0 or more")
    return float(value)


def _kinds(network: Network) -> dict[str, np.ndarray]:
    """The actuators of each kind that can be moved."""
    layout = layout_of(network)
    every = np.arange(layout.actuators)
    storages = layout.storages
    return {
        "compressors": every[layout.actuators_of(layout.compressors)],
        "regulators": every[layout.actuators_of(layout.regulators)],
        "sources": np.setdiff1d(every[layout.sources], storages),
        "storage": storages,
    }

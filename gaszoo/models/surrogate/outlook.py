"""The temperature and the quality of the gas in a surrogate's forecast."""

from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from gaszoo.engine.carried.columns import Quantities, gas_table, quantities_of
from gaszoo.engine.carried.inlets import OWN_GAS, Inlets, inlets_of
from gaszoo.engine.carried.transport import Seen, new_seen
from gaszoo.engine.carried.weights import weights_of
from gaszoo.errors import InputError
from gaszoo.intake.sent import counted_by_slot, shown_bases
from gaszoo.intake.temperatures import measured_celsius
from gaszoo.models.surrogate.net import SurrogateNet
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import Window
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import MOLES, is_blend, tracers_of
from gaszoo.tables.resample import rows_at

_CELSIUS = "gas_temperature_c"
_HYDROGEN = "hydrogen_fraction"
_SAME_GAS_SHARE = 0.05
_STEEPEST_FRONT = 3.0
# A steeper one is let pass in a spur, such as an electrolyser's, with this share of the volume.
_SPUR_SHARE = 0.02
# The least change that is an arrival.
_LEAST_CHANGE = {_HYDROGEN: 1e-3, "wobbe_index_mj_m3": 0.05}
# One standard deviation: of each quantity where nothing changes, and of when a change arrives.
_LEAST_DOUBT = {
    _CELSIUS: 0.2,
    _HYDROGEN: 0.0,
    "wobbe_index_mj_m3": 0.01,
    "calorific_value_mj_m3": 0.01,
}
_MIXING_DOUBT = 0.01  # of its range over the network
_TIMING_DOUBT_S = 900.0
_TIMING_DOUBT_SHARE = 0.05
# A thermometer counts if it has read this lately, and near to its last few readings.
_FRESH = pd.Timedelta(hours=1)
_SPIKE_K = 3.0
_LAST_READINGS = 3


def states_and_gas(net: SurrogateNet, window: Window) -> tuple[np.ndarray, list[Seen]]:
    """States [B, T, S], and each case's gas [1 + T] from the history's last row on."""
    if isinstance(net, SolveNet):
        states, gas = net.states_and_gas(window)
        _refuse_steep_front(window.network, gas)
        return states.numpy(), [Seen(*parts) for parts in zip(*gas, strict=True)]
    _refuse_another_gas(window)
    return net.states(window).cpu().numpy(), [new_seen(0, 0, 0, 0)] * len(window.on)


def _refuse_steep_front(network: Network, gas: Seen) -> None:
    """A half step cannot settle where one gas takes several times the room of the one before."""
    if not is_blend(gas.nodes.shape[-1]):
        return
    moles = gas.nodes[..., MOLES]
    swing = (moles.max(axis=1) / moles.min(axis=1)).max(axis=0)
    pipes = layout_of(network).pipes
    at_ends = np.maximum(swing[network.link_from[pipes]], swing[network.link_to[pipes]])
    volume = network.link["length_km"][pipes] * network.link["diameter_mm"][pipes] ** 2
    if volume[at_ends > _STEEPEST_FRONT].sum() > _SPUR_SHARE * volume.sum():
        raise InputError(
            f"the density of the gas at {network.node['id'][swing.argmax()]} changes "
            f"{swing.max():.1f}-fold, and the surrogate follows up to {_STEEPEST_FRONT:g}-fold; "
            "use simulate"
        )


def _refuse_another_gas(window: Window) -> None:
    if window.sent is None or not is_blend(window.sent.shape[-1]):
        return
    gas = window.network.gas
    heavier = tracers_of(gas, gas.fractions)[MOLES] / window.sent[..., MOLES] - 1
    apart = np.nan_to_num(np.abs(heavier)).max(axis=(0, 1))
    if apart.max() > _SAME_GAS_SHARE:
        raise InputError(
            f"the gas of {layout_of(window.network).terminal_ids[apart.argmax()]} differs from the "
            f"network's by {apart.max():.0%} in density, and this model cannot follow a blend. "
            "Use surrogate-6h, or give the network that composition in gas.yaml"
        )


class GasOutlook:
    """What a forecast says of the gas itself.

    Args:
        network: What the forecast is of.
        history: As it was given.
        future: As it was given.
        gas: At each step from the last reading on.
        steps_s: The times of those, in seconds since the history's end.
    """

    def __init__(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame,
        gas: Seen,
        steps_s: np.ndarray,
    ) -> None:
        self._network = network
        self._history = history
        self._future = future
        self._seen = gas
        self._gas = gas.nodes
        self._steps_s = steps_s

    @cached_property
    def _rows_s(self) -> np.ndarray:
        return (self._future.index - self._history.index[-1]).total_seconds().to_numpy()

    @cached_property
    def _by_step(self) -> Quantities:
        found = quantities_of(self._network, self._gas)
        if _CELSIUS in found:
            found[_CELSIUS] = found[_CELSIUS] + self._thermometers_add(found[_CELSIUS][0])
        return found

    def _thermometers_add(self, modelled_c: np.ndarray) -> np.ndarray:
        """Per node. A metered node goes on from its last reading, unless it follows a command."""
        network = self._network
        start = self._history.index[-1] + pd.Timedelta(seconds=self._steps_s[0])
        recent = self._history.loc[start - _FRESH : start]
        if not len(recent):
            return np.zeros(len(modelled_c))
        read = pd.DataFrame(measured_celsius(network, recent, may_refuse=False)).ffill()
        last_c = read.to_numpy()[-1]
        is_sound = np.abs(last_c - read[-_LAST_READINGS:].median().to_numpy()) < _SPIKE_K
        is_sound[network.node.of_kind("source")] = False
        return np.where(is_sound, last_c - modelled_c, 0.0)

    def at_rows(self, later_s: np.ndarray | float = 0.0) -> Quantities:
        """At the future's rows, or that much later."""
        seconds = self._rows_s + later_s
        return {name: rows_at(seconds, self._steps_s, x) for name, x in self._by_step.items()}

    def joined_to(self, table: pd.DataFrame, level: float) -> pd.DataFrame:
        """With a quantile, which allows for a change coming sooner or later, and for an offset."""
        if not self._gas.size:
            return table
        quantities = self.at_rows()
        deviations = NormalDist().inv_cdf(level)
        if deviations:
            shift_s = deviations * (_TIMING_DOUBT_S + _TIMING_DOUBT_SHARE * self._rows_s)
            sooner, later = self.at_rows(shift_s), self.at_rows(-shift_s)
            extreme = np.max if deviations > 0 else np.min
            for name, values in quantities.items():
                reached = extreme([values, sooner[name], later[name]], axis=0)
                doubt = _LEAST_DOUBT[name] + _MIXING_DOUBT * np.ptp(values)
                quantities[name] = reached + deviations * doubt
            if _HYDROGEN in quantities:
                quantities[_HYDROGEN] = quantities[_HYDROGEN].clip(0, 1)
        ours = gas_table(self._network, quantities, table.index, self._future, self._history)
        return pd.concat([table, ours], axis=1)

    def as_shown(self, states: np.ndarray) -> np.ndarray:
        """States at the future's rows, whose terminals' flows then count as their columns do."""
        if not is_blend(self._gas.shape[-1]):
            return states
        network = self._network
        counted = counted_by_slot(network, self._history, self._future)
        shown = shown_bases(network, self._history, self._future)
        if not len(counted) or (counted == shown).all():
            return states
        layout = layout_of(network)
        flat = self._gas[:, layout.terminals].reshape(len(self._gas), -1)
        gas = rows_at(self._rows_s, self._steps_s, flat).reshape(
            len(states), -1, self._gas.shape[-1]
        )
        states = states.copy()
        states[:, layout.terminal_flow] *= weights_of(network, gas, counted[layout.terminal_flow])
        states[:, layout.terminal_flow] /= weights_of(network, gas, shown[layout.terminal_flow])
        return states

    def inlets(self, with_origin: bool = False) -> Inlets:
        """At the future's rows, and if wanted first at the history's end."""
        if not self._gas.size:
            return OWN_GAS
        seconds = np.r_[0.0, self._rows_s] if with_origin else self._rows_s
        parts = inlets_of(self._network, self._seen)
        return Inlets(*(rows_at(seconds, self._steps_s, part) for part in parts))

    def arrivals(self) -> pd.DataFrame:
        """See `NetworkForecast.arrivals`."""
        network = self._network
        users = network.node.of_kind("user")
        found = []
        for name in (name for name in _LEAST_CHANGE if name in self._by_step):
            values = self._by_step[name][:, users]
            change = values - values[0]
            largest = change[np.abs(change).argmax(axis=0), np.arange(len(users))]
            for at in np.flatnonzero(np.abs(largest) >= _LEAST_CHANGE[name]):
                share = change[:, at] / largest[at]
                row = int((share >= 0.5).argmax())
                around = slice(row - 1, row + 1)
                seconds = float(np.interp(0.5, share[around], self._steps_s[around]))
                before = values[0, at]
                found.append(
                    (network.node["id"][users[at]], name, seconds, before, before + largest[at])
                )
        table = pd.DataFrame(found, columns=["node", "quantity", "time", "before", "after"])
        table["time"] = self._history.index[-1] + pd.to_timedelta(
            table["time"].astype(float).round(), "s"
        )
        return table.sort_values("time", kind="stable", ignore_index=True)

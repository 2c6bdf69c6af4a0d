"""For the metering desk: energy per gas day, each source's share, and off-specification gas."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gaszoo.engine.tracking import tracers_of, volume_m3_kg
from gaszoo.errors import InputError, located, source_of
from gaszoo.files import PathLike
from gaszoo.models.calorific.module import Calorific
from gaszoo.models.calorific.outcome import QualityForecast
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.tables.io import write_table
from gaszoo.tables.times import checked_future, gas_days, in_time_order

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 40


@dataclass
class Metering:
    """`gas_days` and `shares` cover the history, and `off_spec` looks at `forecast`."""

    gas_days: pd.DataFrame
    shares: pd.DataFrame
    off_spec: pd.DataFrame
    forecast: QualityForecast

    def plot(self, path: PathLike | None = None) -> "Figure":
        from matplotlib import pyplot

        from gaszoo.results.plots import plain, save_figure

        largest = self.gas_days.groupby("user")["energy_mwh"].sum().nlargest(_MOST_BARS).index
        shares = self.shares[self.shares.index.isin(largest)].rename(index=plain, columns=plain)
        daily = self.gas_days.pivot(index="user", columns="gas_day", values="calorific_value_mj_m3")
        daily = daily.loc[self.shares.index[self.shares.index.isin(largest)]]
        height = 2.5 + 0.2 * len(shares)
        figure, (left, right) = pyplot.subplots(
            1, 2, figsize=(12, height), sharey=True, layout="constrained"
        )
        shares.plot.barh(ax=left, stacked=True, width=0.85, title="Share of each source", ylabel="")
        left.legend(ncols=4, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.05))
        figure.colorbar(right.imshow(daily, aspect="auto"), label="MJ/m3")
        ticks = range(0, daily.shape[1], math.ceil(daily.shape[1] / 7))
        right.set_xticks(ticks, [f"{daily.columns[tick]:%m-%d}" for tick in ticks])
        right.set_title("Flow-weighted calorific value per gas day")
        return save_figure(figure, path)

    def save(self, folder: PathLike) -> None:
        folder = Path(folder)
        write_table(self.gas_days, folder / "gas-days.csv", index=False)
        write_table(self.shares.reset_index(), folder / "shares.csv", index=False)
        write_table(self.off_spec, folder / "off-spec.csv", index=False)
        write_table(self.forecast.point, folder / "forecast.csv")
        self.plot(folder / "metering.png")
        self.forecast.plot(path=folder / "forecast.png")


def metering(
    model: Calorific,
    history: pd.DataFrame,
    future: pd.DataFrame | None = None,
    *,
    network: Network | None = None,
    low: float = -math.inf,
    high: float = math.inf,
    start_hour: float = 6,
    timezone: str | None = None,
) -> Metering:
    """A user with a chromatograph is billed on its readings, and the others on the tracked gas.

    `low` and `high` are the specification, in the unit of the history's calorific values.
    """
    network = require_network(network)
    if not isinstance(model, Calorific):
        raise InputError("metering needs a calorific model, such as calorific-15h")
    forecast = model.forecast(history, future, network=network)
    with located(source_of(history, "history")):
        history = in_time_order(history)
    inputs, carried = model.carry(
        network, history, checked_future(None, history.index[-1], 60, 1), whole=True, smooth=False
    )
    layout, seen = layout_of(network), slice(inputs.seen)
    users, ids = layout.terminals[layout.users], layout.terminal_ids[layout.users]
    calorific = np.where(np.isnan(inputs.readings), carried.calorific[seen], inputs.readings)[
        :, users
    ]
    shares, taken = (
        carried.shares[seen][:, users],
        -carried.flows.states[seen, layout.terminal_flow][:, layout.users],
    )
    # A kilogram's volume follows from the sources' shares, since those are by volume.
    m3_s = taken / (shares / carried.flows.volume_m3_kg[seen, None]).sum(axis=-1)
    gas = network.gas
    # Agree with the tables' own conversion of sm3, which a constant compressibility makes ideal.
    m3_s /= gas.reference_density_kg_m3("sm3") * volume_m3_kg(gas, tracers_of(gas, gas.fractions))

    def per_step(rates: np.ndarray) -> np.ndarray:
        return (rates[1:] + rates[:-1]) / 2 * inputs.step_s

    middles = history.index[-1] + pd.to_timedelta(
        inputs.commands.seconds[1 : inputs.seen] - inputs.step_s / 2, "s"
    )
    days = gas_days(middles, start_hour, timezone).rename("gas_day")
    amounts = {
        "hours": np.full_like(m3_s, 1 / 3600),
        "volume_sm3": m3_s,
        "energy_mwh": m3_s * calorific / 3600,
        "older_gas_sm3": m3_s * carried.older[seen][:, users],
    }
    names = pd.Index(ids, name="user")
    table = pd.DataFrame(
        {
            name: pd.DataFrame(per_step(x), days, names).groupby("gas_day").sum().stack()
            for name, x in amounts.items()
        }
    )
    table["calorific_value_mj_m3"] = 3600 * table["energy_mwh"] / table["volume_sm3"]
    table["older_gas_share"] = table.pop("older_gas_sm3") / table["volume_sm3"]
    by_source = ((m3_s[..., None] + 1e-12) * shares).sum(axis=0)
    by_source = pd.DataFrame(
        by_source / by_source.sum(axis=1, keepdims=True), names, layout.terminal_ids[layout.sources]
    )
    off_spec = forecast.off_spec(low, high)
    return Metering(table.reset_index(), by_source, off_spec[off_spec["node"].isin(ids)], forecast)

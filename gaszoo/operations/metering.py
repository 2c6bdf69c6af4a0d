"""For the metering desk: energy per gas day, each source's share, and off-specification gas."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.files import PathLike
from gaszoo.intake.account import Account
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.quality import CALORIFIC
from gaszoo.models.calorific.module import Calorific
from gaszoo.models.calorific.outcome import QualityForecast
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.operations.gas_days import in_users_units, per_gas_day, volume_flow_m3_s
from gaszoo.tables.io import write_table
from gaszoo.tables.times import checked_future, gas_days, in_time_order

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 40


@dataclass
class Metering:
    """`gas_days` and `shares` cover the history, and `off_spec` looks at `forecast`.

    `inputs` has a row per column given, with the readings that were not billed on, and why.
    """

    gas_days: pd.DataFrame
    shares: pd.DataFrame
    off_spec: pd.DataFrame
    forecast: QualityForecast
    inputs: pd.DataFrame

    def plot(self, path: PathLike | None = None) -> "Figure":
        from matplotlib import pyplot

        from gaszoo.results.plots import plain, save_figure

        largest = self.gas_days.groupby("user")["energy_mwh"].sum().nlargest(_MOST_BARS).index
        shares = self.shares[self.shares.index.isin(largest)].rename(index=plain, columns=plain)
        name = self.gas_days.filter(like=CALORIFIC).columns[0]
        daily = self.gas_days.pivot(index="user", columns="gas_day", values=name)
        daily = daily.loc[self.shares.index[self.shares.index.isin(largest)]]
        height = 2.5 + 0.2 * len(shares)
        figure, (left, right) = pyplot.subplots(
            1, 2, figsize=(12, height), sharey=True, layout="constrained"
        )
        shares.plot.barh(ax=left, stacked=True, width=0.85, title="Share of each source", ylabel="")
        left.legend(ncols=4, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.05))
        figure.colorbar(
            right.imshow(daily, aspect="auto"), label=name.removeprefix(f"{CALORIFIC}_")
        )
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

    Flows and analyses that are blank or not believed get a substitute, and count as estimated.
    `low` and `high` are the specification, in the unit of the history's calorific values.
    """
    network = require_network(network)
    if not isinstance(model, Calorific):
        raise InputError("metering needs a calorific model, such as calorific-15h")
    forecast = model.forecast(history, future, network=network)
    with located(source_of(history, "history")):
        history = in_time_order(history)
    nothing_ahead = checked_future(None, history.index[-1], 60, 1)
    inputs, carried = model.carry(network, history, nothing_ahead, whole=True, smooth=False)
    account = Account()
    enter_table(account, "history", network, history, is_plan=False, quality="all")
    inputs.enter(account, "history")
    account = account.joined(forecast.account.only("future"))

    layout = layout_of(network)
    ids = pd.Index(layout.terminal_ids[layout.users], name="user")
    shares = carried.shares[: inputs.seen][:, layout.terminals[layout.users]]
    m3_s = volume_flow_m3_s(network, carried, shares)
    middles_s = inputs.commands.seconds[1 : inputs.seen] - inputs.step_s / 2
    middles = history.index[-1] + pd.to_timedelta(middles_s, "s")
    days = gas_days(middles, start_hour, timezone).rename("gas_day")
    table = in_users_units(network, history, per_gas_day(network, inputs, carried, m3_s, days, ids))

    by_source = ((m3_s[..., None] + 1e-12) * shares).sum(axis=0)
    by_source /= by_source.sum(axis=1, keepdims=True)
    sources = pd.DataFrame(by_source, ids, layout.terminal_ids[layout.sources])
    off_spec = forecast.off_spec(low, high)
    at_users = off_spec[off_spec["node"].isin(ids)]
    return Metering(table.reset_index(), sources, at_users, forecast, account.table())

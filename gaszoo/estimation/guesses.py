"""Where a record's demand had to be guessed. A misfit there says nothing of a fault."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.elements.kind import CHANNELS, FLOW
from gaszoo.intake.columns import slots_of
from gaszoo.intake.readings import Logged
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.times import elapsed_seconds

# A shorter gap is bridged well enough, and so is one of a few of the record's own steps.
_BRIDGED_S = 2 * 3600.0
_BRIDGED_STEPS = 2.5
# How long the pipes remember a wrong guess.
_FADES_S = 2 * 3600.0


class Guesses(NamedTuple):
    """The share of the demand that was guessed, at times since 1970."""

    times_s: np.ndarray = np.zeros(1)
    shares: np.ndarray = np.zeros(1)

    def at(self, times_s: np.ndarray) -> np.ndarray:
        return np.interp(times_s, self.times_s, self.shares)


def guesses_in(network: Network, logged: Logged) -> Guesses:
    """Across gaps in time, and across blanks in the users' flows."""
    seconds = elapsed_seconds(logged.times)
    steps_s = np.diff(seconds, prepend=0.0)
    bridged_s = max(_BRIDGED_S, _BRIDGED_STEPS * float(np.median(steps_s)))
    shares = np.maximum(_blank_shares(network, logged, seconds, bridged_s), steps_s > bridged_s)
    if not shares.any():
        return Guesses()
    with np.errstate(divide="ignore"):
        faded = np.maximum.accumulate(np.log(shares) + seconds / _FADES_S) - seconds / _FADES_S
    return Guesses(logged.times[0].timestamp() + seconds, np.exp(faded))


def _blank_shares(
    network: Network, logged: Logged, seconds: np.ndarray, bridged_s: float
) -> np.ndarray:
    layout = layout_of(network)
    numbers = logged.binding.slot
    users = np.arange(len(layout.terminals))[layout.users]
    demands = slots_of(network).setpoints.start + CHANNELS * users + FLOW
    stand_ins = layout.terminal_flow.start + users[~np.isin(demands, numbers)]
    columns = np.isin(numbers, np.r_[demands, stand_ins])
    is_read = ~np.isnan(logged.values[:, columns]) & (logged.causes[:, columns] == 0)
    if is_read.all():
        return np.zeros(len(seconds))
    read_s = pd.DataFrame(np.where(is_read, seconds[:, None], np.nan))
    gaps_s = read_s.bfill().fillna(seconds[-1]) - read_s.ffill().fillna(0.0)
    sizes = np.abs(np.where(is_read, logged.values[:, columns], 0)).max(axis=0)
    return (gaps_s.to_numpy() > bridged_s) @ sizes / (sizes.sum() + 1e-9)

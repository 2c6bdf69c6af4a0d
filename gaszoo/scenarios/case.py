"""A network together with one way of running it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import located
from gaszoo.formats.draft import START
from gaszoo.intake.columns import to_slots
from gaszoo.intake.record import read_record
from gaszoo.intake.sent import with_sent
from gaszoo.network.layout import Commands
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order


class Case(NamedTuple):
    """The first row of `schedule` holds the typical commands."""

    network: Network
    schedule: pd.DataFrame

    def typical_commands(self) -> Commands:
        with located("schedule"):
            table = in_time_order(self.schedule)
            values = to_slots(self.network, table)
            record = read_record(self.network, values, pd.DatetimeIndex(table.index))
            commands = with_sent(self.network, record.commands, record.times[0], plan=table)
        return commands.rows(slice(1))


def steady_schedule(commands: dict[str, float], start: pd.Timestamp = START) -> pd.DataFrame:
    """A day of these commands at 30 min."""
    index = pd.date_range(start, periods=49, freq="30min", name="time")
    return pd.DataFrame(np.tile(np.array([*commands.values()], float), (49, 1)), index, [*commands])

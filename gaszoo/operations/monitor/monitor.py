"""`gaszoo.Monitor`."""

from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.detectable import detectable_leaks_kg_s
from gaszoo.estimation.findings import findings_table, flow_unit
from gaszoo.files import PathLike
from gaszoo.intake.account import Account
from gaszoo.intake.columns import bind, states_table
from gaszoo.intake.header import column_names
from gaszoo.intake.meanings import enter_table
from gaszoo.models.surrogate.estimator import Estimate, Known, known_from
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.outcome import NetworkForecast
from gaszoo.models.surrogate.past import checked_history, last_days, nothing_ahead
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.network import Network
from gaszoo.operations.diagnose import estimator_of
from gaszoo.operations.monitor.stored import read_monitor, write_monitor
from gaszoo.results.linepack import LinePack, linepack
from gaszoo.tables.times import in_time_order, joined_times


class Monitor:
    """Keeps a network's estimate between calls, so that a new row costs the same on any day.

    Args:
        model: A surrogate, best tuned to the network.
        network: What the rows are of.
    """

    def __init__(self, model: Surrogate, *, network: Network | None = None) -> None:
        self._estimator = estimator_of(model, network)
        self.model = model
        self.network = self._estimator.network
        self._rows = pd.DataFrame(index=pd.DatetimeIndex([], name="time"))
        self._known = self._estimator.at_first
        self._estimate: Estimate | None = None

    def update(self, rows: pd.DataFrame | pd.Series) -> None:
        """Take new rows of a history. Those up to `time` are passed over.

        Args:
            rows: Any number, or one as a Series that is named by its time. If they are refused,
                the monitor stays as it was.
        """
        if isinstance(rows, pd.Series):
            rows = rows.to_frame().T.infer_objects()
        if isinstance(rows, pd.DataFrame) and not len(rows):
            return
        with located(source_of(rows, "rows")):
            history = self._joined(in_time_order(rows))
            if len(history) > len(self._rows):
                self._advance(history, history.index[len(self._rows)], self._known)

    @property
    def time(self) -> pd.Timestamp | None:
        """That of the last row."""
        return self._rows.index[-1] if len(self._rows) else None

    @property
    def last_reading(self) -> pd.Timestamp | None:
        """When a meter last gave a value that was believed."""
        if self._estimate is None:
            return None
        return self._estimate.past.times[self._estimate.past.seen - 1]

    @property
    def state(self) -> pd.Series:
        """Every pressure and flow at `time`, in the rows' units."""
        if self._estimated().past.blind_s:
            return self.forecast().state
        replay = self._request.replay
        assert replay is not None
        now = replay.corrected(replay.states[-1:], np.zeros(1))
        return states_table(self.network, now, self._rows.index[-1:], self._rows).iloc[0]

    @property
    def linepack(self) -> LinePack:
        """The gas in the pipes at `time`: in all, usable, and by pressure zone."""
        return linepack(self.network, self.state)

    @property
    def findings(self) -> pd.DataFrame:
        """All since the first row, as `gaszoo.diagnose` lists them. `until` marks ended ones."""
        return findings_table(self.network, self._known.faults, self._rows)

    @property
    def inputs(self) -> pd.DataFrame:
        """What each column is read as, and what was left out of the last days."""
        account = Account()
        if self._estimate is not None:
            enter_table(account, "rows", self.network, self._rows, is_plan=False)
            self._estimate.past.logged.enter(account, "rows")
        return account.table()

    def forecast(self, future: pd.DataFrame | None = None) -> NetworkForecast:
        """As the model's `forecast`, from the estimate.

        Args:
            future: The commands ahead. Without it, the next 6 h are forecast.
        """
        return self.model.forecast_from(self._request, future)

    def meters(self) -> pd.DataFrame:
        """The last days of each meter, `measured` and as `modelled` with the findings."""
        replay = self._replay()
        past = self._estimated().past
        is_whole = len(past.times) >= len(replay.seconds)
        times = (past.times if is_whole else past.logged.times)[: len(replay.seconds)]
        measured = np.full(replay.states.shape, np.nan)
        measured[:, replay.meters] = replay.measured
        modelled = replay.states.copy()
        modelled[:, replay.meters] += replay.offsets
        tables = {
            name: states_table(self.network, states, times, self._rows).iloc[:, replay.meters]
            for name, states in (("measured", measured), ("modelled", modelled))
        }
        names = tables["measured"].columns
        return pd.concat(tables, axis=1).swaplevel(axis=1).reindex(columns=names, level=0)

    def detectable_leaks(self, hours: float = 4.0) -> pd.Series:
        """By node, the smallest leak that would be found. It is infinite where none would.

        Args:
            hours: How long after its start.
        """
        if not hours > 0:
            raise InputError(f"hours is {hours}, but must be above 0")
        unit, kg_s_in_one = flow_unit(self.network, self._rows)
        sizes = detectable_leaks_kg_s(self._replay(), 3600 * hours) / kg_s_in_one
        return pd.Series(sizes, pd.Index(self.network.node["id"], name="node"), name=unit)

    def save(self, path: PathLike) -> None:
        """Write one file, from which `resume` goes on. It holds the last days of rows.

        Args:
            path: It is replaced whole or not at all.
        """
        write_monitor(Path(path), self.network, self._rows, self._known)

    @classmethod
    def resume(cls, path: PathLike, model: Surrogate, *, network: Network | None = None) -> Self:
        """The monitor that was saved.

        Args:
            path: What `save` wrote.
            model: The model to go on with, which may have been tuned since.
            network: The network.
        """
        monitor = cls(model, network=network)
        rows, known = read_monitor(Path(path), monitor.network)
        if len(rows):
            with located(str(path)):
                monitor._advance(rows, rows.index[-1], known)
        return monitor

    def _joined(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not len(self._rows):
            return rows.copy()
        if (rows.index.tz is None) != (self._rows.index.tz is None):
            raise InputError(
                "its times and the earlier rows' must both have a time zone, or neither"
            )
        rows = rows.iloc[rows.index.searchsorted(self._rows.index[-1], side="right") :]
        if not len(rows):
            return self._rows
        times = joined_times(self._rows.index, rows.index)
        return pd.concat([self._rows, rows], ignore_index=True).set_axis(times)

    def _advance(self, history: pd.DataFrame, since: pd.Timestamp, known: Known) -> None:
        network = self.network
        if len(history) < HISTORY_ROWS:
            bind(network, column_names(history))
            self._rows = history
            return
        history = checked_history(network, history)
        ahead = nothing_ahead(network, history.index[-1])
        new_rows = len(history) - len(self._rows)
        quick = self._estimate and self._estimator.extended(
            history, new_rows, ahead, self._estimate
        )
        self._estimate = quick or self._estimator.advanced(history, since, ahead, known)
        self._known = known_from(self._estimate)
        vars(self).pop("_request", None)
        self._rows = last_days(network, history, self._estimate.past)

    @cached_property
    def _request(self) -> Request:
        """Shared by all that is asked of one row, since it may refit the friction."""
        estimator = self._estimator
        return Request(
            self.network,
            self._rows,
            None,
            estimator.physics,
            estimator.calibration,
            self._estimated(),
        )

    def _estimated(self) -> Estimate:
        if self._estimate is None:
            raise InputError(
                f"the monitor has had {len(self._rows)} rows, and needs {HISTORY_ROWS}"
            )
        return self._estimate

    def _replay(self) -> Replay:
        replay = self._estimated().replay
        assert replay is not None
        return replay

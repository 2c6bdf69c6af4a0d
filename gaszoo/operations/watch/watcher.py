"""`gaszoo watch`: each cycle reads what is new, and rewrites the forecast and the status page."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from gaszoo.errors import InputError
from gaszoo.files import PathLike, check_writable_folder
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.outcome import NetworkForecast
from gaszoo.network.network import Network, require_network
from gaszoo.operations.monitor.monitor import Monitor
from gaszoo.operations.watch.feed import Feed
from gaszoo.operations.watch.plan import Plan
from gaszoo.results.status import Status
from gaszoo.results.status_page import StatusPage
from gaszoo.tables.io import write_table

MONITOR_FILE = "monitor.state"
PENDING_FILE = "pending.parquet"
PAGE_FILE = "status.html"
# Rows may come late or be corrected for this long. The saved estimate lags by as much.
REVISABLE = pd.Timedelta(hours=3)
_STEP = pd.Timedelta(minutes=30)
_MOST_HOURS = 24 * 14
_MOST_PIECES = 256


def watch(
    model: Surrogate,
    data: PathLike,
    output: PathLike,
    *,
    network: Network,
    future: PathLike | None = None,
    hours: float = 6.0,
    every_s: float = 30.0,
    once: bool = False,
    report: Callable[[str], None] = print,
    **reading: Any,
) -> Status:
    """Follow SCADA exports until interrupted, keeping a forecast and a status page up to date.

    A run resumes from what the last one left in `output`, however that one ended.

    Args:
        model: A surrogate, best fine-tuned on this network.
        data: A file that grows, or a folder in which exports arrive.
        output: The folder for the tables, `status.html` and the saved estimate.
        network: The network that is watched.
        future: A file of planned commands, read again whenever it changes.
        hours: How far ahead to forecast.
        every_s: The time between looks at `data`.
        once: Run one cycle and return its status, as a scheduler would.
        report: Takes a line of text for each new problem, finding and forecast.
        reading: Keywords for `read_table`, such as `timezone` and `tags`.
    """
    if not 0 < hours <= _MOST_HOURS:
        raise InputError(f"hours is {hours}, but must be above 0 and at most {_MOST_HOURS}")
    if not 0 < every_s <= 86400:
        raise InputError(
            f"the time between cycles is {every_s} s, but must be above 0, up to a day"
        )
    data = Path(data)
    output = Path(output)
    plan = None if future is None else Path(future)
    for path in filter(None, (data, plan)):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder")
    if output.resolve() == data.resolve():
        raise InputError(f"{output}: the outputs would be read as exports; choose another folder")
    tags = reading.get("tags")
    others = [Path(path) for path in (plan, tags) if isinstance(path, str | Path)]

    with _alone_in(output):
        for name in (*Status(network).tables(), PAGE_FILE, PENDING_FILE, MONITOR_FILE):
            _refuse_input(output / name, [data, *others])
        feed = Feed(data, require_network(network), reading, others)
        watcher = Watcher(model, network, feed, output, Plan(plan, hours, reading), every_s)
        said: list[str] = []
        while True:
            began = time.monotonic()
            status = watcher.cycle()
            lines = status.lines()
            for line in lines:
                if line not in said:
                    report(line)
            said = lines
            if once:
                return status
            time.sleep(max(every_s - (time.monotonic() - began), 0))


def _refuse_input(target: Path, inputs: list[Path]) -> None:
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target}: writing it would overwrite the input; choose another output")


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    check_writable_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another watch is writing there") from None
    try:
        # What a kill left half-written.
        for scratch in folder.glob(".gaszoo-*"):
            if scratch.is_file():
                scratch.unlink()
        yield
    finally:
        lock.release()


class Watcher:
    """The estimate is saved only up to the rows that are settled. The rest are replayed."""

    def __init__(
        self,
        model: Surrogate,
        network: Network,
        feed: Feed,
        output: Path,
        plan: Plan,
        every_s: float,
    ) -> None:
        self._model = model
        self._network = network
        self._feed = feed
        self._output = output
        self._plan = plan
        self._page = StatusPage(output / PAGE_FILE, every_s)
        self._status: Status | None = None
        self._problems: list[str] = []
        self._unwritten: dict[str, pd.DataFrame] = {}
        try:
            settled = self._saved_monitor().time
        except InputError as error:
            raise InputError(f"{error}; to start afresh, choose another output") from None
        saved_ns = 0 if settled is None else (output / MONITOR_FILE).stat().st_mtime_ns
        feed.resume(output / PENDING_FILE, settled, saved_ns)

    def cycle(self) -> Status:
        """Bad input is reported in the status. So is an output that cannot be written just now."""
        has_news = self._feed.poll() | self._plan.has_changed()
        if has_news or self._status is None:
            self._problems = []
            self._status = self._estimate()
            self._unwritten = self._status.tables()
        unwritable = []
        for name, table in list(self._unwritten.items()):
            try:
                write_table(table, self._output / name, index=table.index.name is not None)
                del self._unwritten[name]
            except InputError as error:  # on Windows, whenever a spreadsheet has it open
                unwritable.append(str(error))
        self._status.problems = [*unwritable, *self._problems, *self._feed.problems()]
        try:
            self._page.write(self._status)
        except InputError as error:
            self._status.problems.append(str(error))
        return self._status

    def _saved_monitor(self) -> Monitor:
        path = self._output / MONITOR_FILE
        if path.exists():
            return Monitor.resume(path, self._model, network=self._network)
        return Monitor(self._model, network=self._network)

    def _estimate(self) -> Status:
        monitor = self._saved_monitor()
        rows = self._feed.rows
        if len(rows):
            is_settled = rows.index <= rows.index[-1] - REVISABLE
            refused = _give(monitor, rows[is_settled])
            self._keep(monitor)
            refused += _give(monitor, rows[~is_settled])
            if refused:
                first, why = refused[0]
                count = sum(len(times) for times, _ in refused)
                self._problems.append(f"Skipped {count} of the rows from {first[0]} on: {why}")
        status = Status(self._network, step=_usual_step(rows))
        if monitor.time is None:
            return status
        try:
            status.observe(monitor)
        except InputError as error:
            self._problems.append(f"There is no estimate: {error}")
            return Status(self._network)
        status.forecast = self._forecast(monitor, monitor.time)
        return status

    def _keep(self, monitor: Monitor) -> None:
        """The monitor goes first: after a kill between the two, rows are only read again."""
        try:
            # Before its first estimate, a monitor has not checked its rows.
            if monitor.last_reading is not None and monitor.time != self._feed.settled:
                monitor.save(self._output / MONITOR_FILE)
                self._feed.settle(monitor.time)
            self._feed.save(self._output / PENDING_FILE)
        except InputError as error:
            self._problems.append(str(error))

    def _forecast(self, monitor: Monitor, now: pd.Timestamp) -> NetworkForecast | None:
        if self._plan.path is not None:
            try:
                return monitor.forecast(self._plan.after(now))
            except InputError as error:
                why = str(error).removeprefix(f"{self._plan.path}: ")
                self._problems.append(f"{self._plan.path.name}: the plan is not used, as {why}")
        try:
            return monitor.forecast(self._plan.blank(now))
        except InputError as error:
            self._problems.append(f"There is no forecast: {error}")
            return None


def _give(monitor: Monitor, rows: pd.DataFrame) -> list[tuple[pd.Index, str]]:
    """Give the monitor all the rows that it will take, by halving. Returns the others, and why."""
    least = max(len(rows) // _MOST_PIECES, 1)
    refused = []
    pieces = [rows] if len(rows) else []
    while pieces:
        piece = pieces.pop()
        try:
            monitor.update(piece.dropna(axis=1, how="all"))
        except InputError as error:
            if len(piece) > least:
                pieces += [piece[len(piece) // 2 :], piece[: len(piece) // 2]]
            else:
                refused.append((piece.index, str(error).removeprefix("rows: ")))
    return refused


def _usual_step(rows: pd.DataFrame) -> pd.Timedelta:
    return rows.index[-100:].to_series().diff().median() if len(rows) > 1 else _STEP

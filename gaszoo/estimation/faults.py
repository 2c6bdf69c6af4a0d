"""What can be wrong with a network or its meters, and what each fault does to the commands."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from gaszoo.elements.kind import CHANNELS, PRESSURE, RATIO
from gaszoo.intake.columns import slots_of
from gaszoo.intake.screening import DAY_S
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network

_INSTANT_S = 1e-3


class Form(StrEnum):
    """Each comment says what a fault's slot is, and then its size."""

    LEAK = "leak"  # a node's pressure; kg/s
    DEMAND = "demand"  # a demand or a supply; the share by which the true one is higher
    SWITCH = "switch"  # `open` or `running`; the true value
    OFFSET = "offset"  # a set point; what is held, less what was set
    CEILING = "ceiling"  # a compressor's set pressure; the most bar that it reaches
    RATIO = "ratio"  # the same; the highest ratio that it reaches
    BIAS = "bias"  # a reading; how much too high it is
    GAIN = "gain"  # a flow's reading; the share by which it is too high
    DRIFT = "drift"  # a reading; how much too high it becomes in a day
    FROZEN = "frozen"  # a reading or a demand; the value that it repeats
    STALE = "stale"  # a reading that has stopped coming, or `EVERY_METER`; hours


EVERY_METER = -1
OF_METERS = frozenset({Form.BIAS, Form.GAIN, Form.DRIFT})
OF_SILENCE = frozenset({Form.FROZEN, Form.STALE})
OF_THE_NETWORK = frozenset(Form) - OF_METERS - OF_SILENCE
# Those whose effect is about in proportion to their size.
SCALABLE = frozenset({Form.LEAK, Form.DEMAND, Form.OFFSET, *OF_METERS})


class Fault(NamedTuple):
    """Times are seconds since 1970.

    Args:
        form: What is wrong.
        slot: Where, as a number of `Slots`.
        size: In bar and kg/s.
        since_s: When it began.
        until_s: When it ended.
        noticed_s: When the readings first showed it beyond doubt.
        rivals: The forms and slots of other faults that would explain the readings as well.
        doubt: [S] How far the last state may be off, if it is a rival or of another size.
    """

    form: Form
    slot: int
    size: float
    since_s: float
    until_s: float = math.inf
    noticed_s: float = math.nan
    rivals: tuple[tuple[Form, int], ...] = ()
    doubt: np.ndarray | None = None

    @property
    def place(self) -> tuple[Form, int]:
        return self.form, self.slot

    @property
    def is_open(self) -> bool:
        """Whether it has not ended."""
        return math.isinf(self.until_s)

    def is_same_as(self, other: "Fault") -> bool:
        """Whether they agree in all but their ends."""
        return (self.place, self.size, self.since_s) == (other.place, other.size, other.since_s)

    def holds_from(self, times_s: np.ndarray) -> np.ndarray:
        """Per row, whether it holds in the step that starts there."""
        return (times_s + _INSTANT_S >= self.since_s) & (times_s + _INSTANT_S < self.until_s)

    def shows_at(self, times_s: np.ndarray) -> np.ndarray:
        """Per row, whether it held in the step that ends there."""
        return (times_s - _INSTANT_S > self.since_s) & (times_s - _INSTANT_S <= self.until_s)

    def reading_error(self, times_s: np.ndarray, true_values: np.ndarray) -> np.ndarray:
        """Per row, what a meter's fault adds to its reading."""
        errors = self.size * self.shows_at(times_s)
        if self.form is Form.DRIFT:
            return errors * (times_s - self.since_s) / DAY_S
        return errors * true_values if self.form is Form.GAIN else errors


def with_fault(faults: Iterable[Fault], fault: Fault) -> tuple[Fault, ...]:
    """It takes the place of the same fault with another end."""
    return *(other for other in faults if not fault.is_same_as(other)), fault


def carried_out(
    network: Network, commands: Commands, epoch_s: float, faults: Iterable[Fault]
) -> Commands:
    """What the network does under these commands, whose seconds count from `epoch_s`."""
    times_s = epoch_s + commands.seconds
    for fault in faults:
        if fault.form is Form.LEAK:
            commands = _leaking(network, commands, times_s, fault)
        elif fault.form is Form.SWITCH:
            commands = _stuck(network, commands, times_s, fault)
        elif fault.form in OF_THE_NETWORK:
            commands = _off_its_set_point(network, commands, times_s, fault)
    return commands


def _leaking(network: Network, commands: Commands, times_s: np.ndarray, fault: Fault) -> Commands:
    holds = fault.holds_from(times_s)
    if not holds.any():
        return commands
    leaks = np.zeros((len(times_s), len(network.node)))
    leaks[holds, fault.slot] = fault.size
    return commands.with_leaks(leaks)


def _stuck(network: Network, commands: Commands, times_s: np.ndarray, fault: Fault) -> Commands:
    fault = ended_by_log(network, commands, times_s, fault)
    on = commands.on.copy()
    on[fault.holds_from(times_s), fault.slot - slots_of(network).on.start] = fault.size
    return commands._replace(on=on)


def ended_by_log(network: Network, logged: Commands, times_s: np.ndarray, fault: Fault) -> Fault:
    """A wrong switch lasts until its tag agrees with it. The next command is then obeyed."""
    if fault.form is not Form.SWITCH:
        return fault
    tag = logged.on[:, fault.slot - slots_of(network).on.start]
    agrees = fault.holds_from(times_s) & (tag == fault.size)
    return fault._replace(until_s=float(times_s[agrees.argmax()])) if agrees.any() else fault


def _off_its_set_point(
    network: Network, commands: Commands, times_s: np.ndarray, fault: Fault
) -> Commands:
    actuator, channel = divmod(fault.slot - slots_of(network).setpoints.start, CHANNELS)
    setpoints = commands.setpoints.copy()
    own = setpoints[:, actuator]
    rows = fault.shows_at(times_s)
    if fault.form is Form.DEMAND:
        own[rows, channel] *= max(1 + fault.size, 0.0)
    elif fault.form is Form.OFFSET:
        least = 1.0 if channel == RATIO else 0.0
        own[rows, channel] = np.maximum(own[rows, channel] + fault.size, least)
    elif fault.form is Form.CEILING:
        own[rows, PRESSURE] = np.minimum(own[rows, PRESSURE], fault.size)
    else:
        # A compressor with both set points keeps to the lower.
        own[rows, RATIO] = np.fmin(own[rows, RATIO], fault.size)
    return commands._replace(setpoints=setpoints)


def to_json(network: Network, faults: Iterable[Fault]) -> list[dict[str, Any]]:
    """With elements by their ids, so that they outlast a change to the network."""
    meaning = slots_of(network).meaning | {EVERY_METER: ("", "")}
    return [
        {
            "form": fault.form.value,
            "column": list(meaning[fault.slot]),
            "size": float(fault.size),
            "since_s": float(fault.since_s),
            "until_s": None if fault.is_open else float(fault.until_s),
            "noticed_s": float(fault.noticed_s),
            "rivals": [[form.value, *meaning[slot]] for form, slot in fault.rivals],
            "doubt": None if fault.doubt is None else fault.doubt.round(7).tolist(),
        }
        for fault in faults
    ]


def from_json(network: Network, stored: Sequence[dict[str, Any]]) -> list[Fault]:
    """Those of `to_json` whose elements this network has."""
    if not stored:
        return []
    number = slots_of(network).number | {("", ""): EVERY_METER}
    states = layout_of(network).states
    return [
        Fault(
            Form(entry["form"]),
            number[tuple(entry["column"])],
            entry["size"],
            entry["since_s"],
            math.inf if entry["until_s"] is None else entry["until_s"],
            entry["noticed_s"],
            tuple(
                (Form(form), number[element, quantity])
                for form, element, quantity in entry["rivals"]
                if (element, quantity) in number
            ),
            np.array(entry["doubt"]) if len(entry["doubt"] or ()) == states else None,
        )
        for entry in stored
        if tuple(entry["column"]) in number
    ]

"""What the search for faults needs of a record that has been run through a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from gaszoo.estimation.faults import Fault
from gaszoo.estimation.guesses import Guesses
from gaszoo.network.layout import Commands
from gaszoo.network.network import Network


class Effects(NamedTuple):
    """What each of some faults would change. NaN where the network could not run with it."""

    readings: np.ndarray  # [faults, rows, meters], relative to each meter's size
    last: np.ndarray  # [faults, S]


class Evidence(Protocol):
    """Arrays by meter are [rows, meters], and `residuals` are relative to `sizes`."""

    network: Network
    faults: tuple[Fault, ...]
    epoch_s: float  # when `seconds` are zero, since 1970
    seconds: np.ndarray
    commands: Commands  # as carried out, with the faults
    states: np.ndarray
    meters: np.ndarray
    is_pressure: np.ndarray
    is_witness: np.ndarray  # per meter: False if the commands were made to agree with it
    sizes: np.ndarray
    residuals: np.ndarray
    noise: np.ndarray  # per meter, as fine-tuning found it, or 0
    guesses: Guesses
    is_tuned: bool
    has_cold_start: bool  # whether the first row's state is a guess

    def with_faults(self, faults: Sequence[Fault]) -> Self:
        """The same record, run with these faults in place of its own."""

    def effects(self, faults: Sequence[Fault]) -> Effects:
        """Of each fault alone, on top of those that it has."""

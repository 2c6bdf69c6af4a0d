"""What a network must do to be a surrogate."""

from abc import abstractmethod
from typing import ClassVar

from lightning.pytorch.utilities import move_data_to_device
from lightning_utilities import apply_to_collection
from torch import Tensor

from gaszoo.errors import InputError
from gaszoo.models.surrogate.batch import NetworkBatch, NetworkStates, batch_of, joined_states
from gaszoo.models.surrogate.window import Window
from gaszoo.training.architecture import Architecture


class SurrogateNet(Architecture):
    """Forecasts pressures and flows. A new one needs only `__init__` and `forward`.

    It is given a complete history, which the physics estimates from whatever is metered. In a
    forecast its rows are 30 minutes apart, and there may be any number of them ahead.

    Attributes:
        solves_physics: Whether it is a `SolveNet` in all but name: it takes steps of any length,
            runs on from its own estimate of the state, and is fine-tuned by calibrating the pipes.
    """

    solves_physics: ClassVar[bool] = False
    tuning_rate = 3e-3

    @abstractmethod
    def forward(self, batch: NetworkBatch) -> NetworkStates:
        """The states of the T rows after the history."""

    def states_and_loss(self, batch: NetworkBatch) -> tuple[NetworkStates, Tensor | None]:
        """What `forward` gives, and a loss of its own. With None, the task's loss is used."""
        return self(batch), None

    def forecast_and_loss(self, batch: NetworkBatch) -> tuple[Tensor, Tensor | None]:
        """The same, with the states as rows [B, T, S]."""
        states, loss = self.states_and_loss(batch)
        return joined_states(batch.window.network, states), loss

    def states(self, window: Window) -> Tensor:
        """The forecast [B, T, S] of cases that no Trainer has moved or cast."""
        return self.forecast_and_loss(self.batch_for(window))[0]

    def batch_for(self, window: Window) -> NetworkBatch:
        """The cases on the device of the weights, and in their precision."""
        weights = next(self.parameters())
        batch = apply_to_collection(
            batch_of(window), Tensor, lambda x: x.to(weights.dtype) if x.is_floating_point() else x
        )
        return move_data_to_device(batch, weights.device)

    def contributions(self, window: Window) -> Tensor:
        """For `gate_shares`: sizes [2, T, nodes + links] of its history and command terms."""
        raise InputError(f"{type(self).__name__} has no gate")

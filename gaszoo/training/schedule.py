"""How far a run has come, and the learning rate that follows from it."""

import math
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

_SHORTEST_CYCLE_STEPS = 50
_WARM_UP_SHARE = 0.05
_WARM_UP_STEPS_WITHOUT_END = 100
# Shares of the peak rate.
_FIRST_RATE = 0.04
_LAST_RATE = 4e-6


def share_done(trainer: Trainer) -> float | None:
    """By steps, or by `max_time` if they have no limit. None if the run has no set end."""
    if math.isfinite(trainer.estimated_stepping_batches):
        return trainer.global_step / max(trainer.estimated_stepping_batches, 1)
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, Timer) and (left_s := callback.time_remaining()) is not None:
            spent_s = callback.time_elapsed()
            # Every process must take the same rate, and their clocks differ.
            return trainer.strategy.broadcast(min(spent_s / max(spent_s + left_s, 1e-9), 1.0))
    return None


class OneCycle(LRScheduler):
    """Warms up to the optimiser's rate, then decays along a cosine until the run ends.

    Torch's own fixes its length in advance. This one asks the Trainer, so a run can be resumed
    with more epochs, be limited by time, or have no end, in which case the rate stays at its peak.
    """

    def __init__(self, optimizer: Optimizer, trainer: Trainer) -> None:
        self.trainer = trainer
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        return [peak * self._share_of_peak() for peak in self.base_lrs]

    def _share_of_peak(self) -> float:
        steps = self.trainer.estimated_stepping_batches
        if math.isfinite(steps):
            steps = max(steps, _SHORTEST_CYCLE_STEPS)
            return _cycle(self.last_epoch, top=_WARM_UP_SHARE * steps - 1, end=steps - 1)
        done = share_done(self.trainer)
        if done is None:
            return _cycle(self.last_epoch, top=_WARM_UP_STEPS_WITHOUT_END, end=math.inf)
        return _cycle(done, top=_WARM_UP_SHARE, end=1.0)

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.last_epoch = state_dict["last_epoch"]


def _cycle(position: float, top: float, end: float) -> float:
    if position <= top:
        return _eased(_FIRST_RATE, 1.0, position / top)
    return _eased(1.0, _LAST_RATE, min((position - top) / (end - top), 1.0))


def _eased(start: float, stop: float, share: float) -> float:
    return stop + (start - stop) * (1 + math.cos(math.pi * share)) / 2

"""What every model's LightningModule does alike: optimise, score, save and reopen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MetricCollection

from gaszoo.errors import InputError
from gaszoo.files import PathLike
from gaszoo.results.forecast import Forecast
from gaszoo.training.metrics import score_set
from gaszoo.training.saved import Saved, write_saved


class Comparison(NamedTuple):
    """One quantity of an evaluated batch. Tensors are [cases, lead times, series]."""

    prediction: Tensor
    target: Tensor
    baseline: Tensor
    floor: float


class ZooModule(lightning.LightningModule):
    """A task's training loop around `net`, a plain module with a dictionary of `settings`.

    `card` records where the weights came from and how they scored. `rollout_depth`, which the
    `RolloutDepth` callback sets, limits how many steps training rolls out.
    """

    task: ClassVar[str]
    architectures: ClassVar[Mapping[str, type[nn.Module]]]
    baseline_name: ClassVar[str]

    def __init__(self, net: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__()
        self.net, self.learning_rate, self.weight_decay = net, learning_rate, weight_decay
        self.card: dict[str, Any] = {}
        self.rollout_depth: int | None = None
        self._scores: dict[str, MetricCollection] = {}

    def forecast(self, *tables: Any, **keywords: Any) -> Forecast:
        """Each task takes `history`, `future` and keywords of its own."""
        raise NotImplementedError

    def compare(self, batch: Any) -> tuple[Tensor, dict[str, Comparison]]:
        """The loss of a batch, and its quantities beside the truth and the naive baseline."""
        raise NotImplementedError

    def validation_step(self, batch: Any) -> dict[str, Comparison]:
        return self._evaluate(batch, "val")

    def test_step(self, batch: Any) -> dict[str, Comparison]:
        return self._evaluate(batch, "test")

    def _evaluate(self, batch: Any, stage: str) -> dict[str, Comparison]:
        loss, comparisons = self.compare(batch)
        for quantity, (prediction, target, baseline, floor) in comparisons.items():
            for name, values in (
                (quantity, prediction),
                (f"{self.baseline_name}_{quantity}", baseline),
            ):
                prefix = f"{stage}/{name}_"
                if prefix not in self._scores:
                    self._scores[prefix] = score_set(floor, prefix).to(self.device)
                self._scores[prefix].update(values.flatten(), target.flatten())
        self.log(f"{stage}/loss", loss, prog_bar=True, batch_size=len(target), sync_dist=True)
        return comparisons

    def on_validation_epoch_end(self) -> None:
        for scores in self._scores.values():
            self.log_dict(scores.compute())
        self._scores.clear()

    on_test_epoch_end = on_validation_epoch_end

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(
            trained, self.learning_rate, betas=(0.9, 0.99), weight_decay=self.weight_decay
        )
        steps = max(int(self.trainer.estimated_stepping_batches), 50)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, self.learning_rate, total_steps=steps, pct_start=0.05, cycle_momentum=False
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, other than `net`."""
        return {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}

    def save(self, folder: PathLike) -> None:
        """Write a folder that `gaszoo.load` opens. It holds no training data."""
        name = type(self.net).__name__
        if self.architectures.get(name) is not type(self.net):
            raise InputError(f"cannot save a {name}: add it to {type(self).__name__}.architectures")
        net_settings: Any = self.net.settings
        saved = Saved(self.task, name, net_settings, self.settings(), self.card, self.state_dict())
        write_saved(saved, Path(folder))

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        if saved.architecture not in cls.architectures:
            raise InputError(f"its architecture '{saved.architecture}' is unknown to this gaszoo")
        try:
            # Building draws initial weights, which must not disturb the user's random numbers.
            with torch.random.fork_rng(devices=[]):
                net = cls.architectures[saved.architecture](**saved.architecture_settings)
            module = cls(net, **saved.module_settings)
            module.load_state_dict(saved.tensors)
        except (TypeError, RuntimeError) as error:
            raise InputError(f"model.json does not fit the weights: {error}") from None
        module.card = saved.card
        return module

    def adopt(self, other: "ZooModule") -> None:
        """Take another model's network and weights, and keep our own training settings."""
        if other.task != self.task:
            raise InputError(f"those weights are for the {other.task} task, not {self.task}")
        self.net, self.card = other.net.train(), dict(other.card)

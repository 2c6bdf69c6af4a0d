"""What every model's LightningModule does alike: optimise, score, save and reopen."""

from collections.abc import Mapping
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import lightning
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MeanMetric, MetricCollection

from gaszoo.errors import InputError
from gaszoo.files import PathLike
from gaszoo.results.forecast import Forecast
from gaszoo.results.report import Report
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
    # By class name, the module that has it. Only the one in use is imported.
    architectures: ClassVar[Mapping[str, str]]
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

    def setup(self, stage: str) -> None:
        """Let a network fit its scalers to the training data."""
        data = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and data is not None and hasattr(self.net, "adapt"):
            net: Any = self.net
            net.adapt(data.train_dataloader().dataset)

    def compare(self, batch: Any) -> tuple[Tensor, dict[str, Comparison]]:
        """The loss of a batch, and its quantities beside the truth and the naive baseline."""
        raise NotImplementedError

    def training_step(self, batch: Any) -> Tensor:
        loss, comparisons = self.compare(batch)
        cases = len(next(iter(comparisons.values())).target)
        self.log("train/loss", loss, prog_bar=True, batch_size=cases)
        if self.trainer.world_size > 1:
            # Processes wait for every gradient, also of equipment that this network lacks.
            loss = loss + 0 * sum(weights.sum() for weights in self.parameters())
        return loss

    def predict_step(self, batch: Any) -> Tensor:
        return next(iter(self.compare(batch)[1].values())).prediction

    def validation_step(self, batch: Any, batch_idx: int) -> dict[str, Comparison]:
        return self._evaluate(
            batch, "val", self._is_padding(self.trainer.val_dataloaders, batch_idx)
        )

    def test_step(self, batch: Any, batch_idx: int) -> dict[str, Comparison]:
        return self._evaluate(
            batch, "test", self._is_padding(self.trainer.test_dataloaders, batch_idx)
        )

    def _is_padding(self, loader: Any, batch_idx: int) -> bool:
        """Lightning repeats batches so that all processes get as many. Those must not count."""
        if self.trainer.world_size == 1 or getattr(loader, "batch_size", 1) is not None:
            return False
        return batch_idx * self.trainer.world_size + self.global_rank >= len(loader.dataset)

    def _evaluate(self, batch: Any, stage: str, is_padding: bool) -> dict[str, Comparison]:
        loss, comparisons = self.compare(batch)
        if is_padding:
            comparisons = {
                name: c._replace(target=c.target * torch.nan) for name, c in comparisons.items()
            }
        for quantity, (prediction, target, baseline, floor) in comparisons.items():
            known = ~(target + baseline).isnan()
            for name, values in (
                (quantity, prediction),
                (f"{self.baseline_name}_{quantity}", baseline),
            ):
                prefix = f"{stage}/{name}_"
                if prefix not in self._scores:
                    self._scores[prefix] = score_set(floor, prefix).to(self.device)
                self._scores[prefix].update(values[known].double(), target[known].double())
        if stage not in self._scores:
            self._scores[stage] = MetricCollection({f"{stage}/loss": MeanMetric()}).to(self.device)
        self._scores[stage].update(loss.float(), len(target) * (not is_padding))
        return comparisons

    def on_validation_epoch_end(self) -> None:
        for name, scores in self._scores.items():
            self.log_dict(scores.compute(), prog_bar=not name.endswith("_"))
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

    def fitted(self) -> dict[str, Any]:
        """What the model has learned besides its weights, as JSON."""
        return {}

    def restore(self, fitted: dict[str, Any]) -> None:
        """The reverse of `fitted`."""

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gaszoo"] = self._saved()._replace(tensors={})._asdict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.restore(checkpoint.get("gaszoo", {}).get("fitted", {}))

    @property
    def report(self) -> Report | None:
        """What `finetune` found, if this model came from it."""
        return Report.from_json(self.card["finetune"]) if "finetune" in self.card else None

    def _saved(self) -> Saved:
        settings = getattr(self.net, "settings", {}), self.settings()
        name = type(self.net).__name__
        return Saved(self.task, name, *settings, self.card, self.fitted(), self.state_dict())

    def save(self, folder: PathLike) -> None:
        """Write a folder that `gaszoo.load` opens. It holds no training data."""
        name = type(self.net).__name__
        if self.architectures.get(name) != type(self.net).__module__:
            raise InputError(f"cannot save a {name}: add it to {type(self).__name__}.architectures")
        write_saved(self._saved(), Path(folder))

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        if saved.architecture not in cls.architectures:
            raise InputError(f"its architecture '{saved.architecture}' is unknown to this gaszoo")
        try:
            # Building draws initial weights, which must not disturb the user's random numbers.
            with torch.random.fork_rng(devices=[]):
                home = import_module(cls.architectures[saved.architecture])
                net = getattr(home, saved.architecture)(**saved.architecture_settings)
            module = cls(net, **saved.module_settings)
            module.load_state_dict(saved.tensors)
            module.restore(saved.fitted)
        except (TypeError, RuntimeError) as error:
            raise InputError(f"model.json does not fit the weights: {error}") from None
        module.card = saved.card
        return module

    def adopt(self, other: "ZooModule") -> None:
        """Take another model's network and weights, and keep our own training settings."""
        if other.task != self.task:
            raise InputError(f"those weights are for the {other.task} task, not {self.task}")
        self.net, self.card = other.net.train(), dict(other.card)
        self.restore(other.fitted())

    def copy(self) -> Self:
        """An independent model on the CPU, without the Trainer that this one may be tied to."""
        twin = type(self)(deepcopy(self.net).cpu(), **self.settings())
        twin.card = deepcopy(self.card)
        twin.card.pop("half_precision", None)
        twin.restore(deepcopy(self.fitted()))
        return twin

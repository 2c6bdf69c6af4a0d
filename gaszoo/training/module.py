"""What every model's LightningModule does alike: optimise and score."""

import warnings
from typing import Any, ClassVar, NamedTuple

import torch
from lightning.pytorch.plugins import HalfPrecision, MixedPrecision
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MeanMetric, MetricCollection

from gaszoo.results.forecast import Forecast
from gaszoo.training.metrics import score_set
from gaszoo.training.schedule import OneCycle
from gaszoo.training.storable import StorableModule


class Comparison(NamedTuple):
    """One quantity of an evaluated batch. Tensors are [cases, lead times, series]."""

    prediction: Tensor
    target: Tensor
    baseline: Tensor
    floor: float


class ZooModule(StorableModule):
    """A task's training loop around `net`. `StorableModule` has the attributes for saving it.

    Attributes:
        baseline_name: What the naive forecast is called in the scores.
        rollout_depth: How many steps training rolls out. The `RolloutDepth` callback sets it.
    """

    baseline_name: ClassVar[str]

    def __init__(self, net: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__(net)
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.rollout_depth: int | None = None
        self._scores: dict[str, MetricCollection] = {}

    def forecast(self, *tables: Any, **keywords: Any) -> Forecast:
        """Each task takes `history`, `future` and keywords of its own."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        """Let the network fit its scalers to the training data."""
        self._keep_inputs_precise()
        if stage != "fit":
            return
        # Lightning leaves a loaded model in eval mode, where dropout is off.
        if not self.training:
            self.train()
        data = getattr(self.trainer, "datamodule", None)
        if data is not None and hasattr(self.net, "adapt"):
            self.net.adapt(data.train_dataloader().dataset)

    def _keep_inputs_precise(self) -> None:
        """True half precision would round the readings themselves: 60 bar to a quarter of a bar."""
        strategy = self.trainer.strategy
        if isinstance(strategy.precision_plugin, HalfPrecision):
            asked = strategy.precision_plugin.precision
            device = strategy.root_device.type
            mixed: Any = "16-mixed" if asked == "16-true" and device == "cuda" else "bf16-mixed"
            warnings.warn(f"{asked} is too coarse for readings, so this is {mixed}", stacklevel=2)
            strategy.precision_plugin = MixedPrecision(mixed, device)

    def on_fit_end(self) -> None:
        # So that `forecast` can follow, without dropout.
        self.eval()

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
        """The point forecast [cases, lead times, series]."""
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

    @property
    def scoring_device(self) -> torch.device:
        """Scores add up in double precision, which Apple's GPUs lack."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    def _evaluate(self, batch: Any, stage: str, is_padding: bool) -> dict[str, Comparison]:
        loss, found = self.compare(batch)
        device = self.scoring_device
        comparisons = {}
        for quantity, (*tensors, floor) in found.items():
            prediction, target, baseline = (tensor.to(device).double() for tensor in tensors)
            if is_padding:
                target = target * torch.nan
            comparisons[quantity] = Comparison(prediction, target, baseline, floor)
            known = ~(target + baseline).isnan()
            forecasters = {quantity: prediction, f"{self.baseline_name}_{quantity}": baseline}
            for name, values in forecasters.items():
                prefix = f"{stage}/{name}_"
                if prefix not in self._scores:
                    self._scores[prefix] = score_set(floor, prefix).to(device)
                self._scores[prefix].update(values[known], target[known])
        if stage not in self._scores:
            self._scores[stage] = MetricCollection({f"{stage}/loss": MeanMetric()}).to(device)
        self._scores[stage].update(loss.to(device).float(), len(target) * (not is_padding))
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
        schedule = OneCycle(optimizer, self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, other than `net`."""
        return {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}

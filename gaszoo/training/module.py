"""What every model's LightningModule does alike: optimise, score, save and reopen."""

import json
import warnings
from collections.abc import Mapping
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import lightning
import torch
from lightning.pytorch.plugins import HalfPrecision, MixedPrecision
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MeanMetric, MetricCollection

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike
from gaszoo.results.forecast import Forecast
from gaszoo.results.report import Report
from gaszoo.training.architecture import Architecture, find_registered
from gaszoo.training.metrics import score_set
from gaszoo.training.saved import Saved, read_checkpoint, write_saved
from gaszoo.training.schedule import OneCycle


class Comparison(NamedTuple):
    """One quantity of an evaluated batch. Tensors are [cases, lead times, series]."""

    prediction: Tensor
    target: Tensor
    baseline: Tensor
    floor: float


class ZooModule(lightning.LightningModule):
    """A task's training loop around `net`.

    Attributes:
        task: The name that saved models give it.
        contract: The abstract class of its networks. Without one, a network is any module with
            a dictionary of `settings`.
        architectures: By class name, the modules of its own networks, imported when they are used.
        baseline_name: What the naive forecast is called in the scores.
        card: Where the weights came from and how they scored.
        rollout_depth: How many steps training rolls out. The `RolloutDepth` callback sets it.
    """

    task: ClassVar[str]
    contract: ClassVar[type[Architecture] | None] = None
    architectures: ClassVar[Mapping[str, str]] = {}
    baseline_name: ClassVar[str]

    def __init__(self, net: nn.Module, learning_rate: float, weight_decay: float) -> None:
        super().__init__()
        if self.contract is not None and not isinstance(net, self.contract):
            raise InputError(
                f"{type(net).__name__} must be a subclass of gaszoo.{self.contract.__name__}"
            )
        self.net: Any = net
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.card: dict[str, Any] = {}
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

    def fitted(self) -> dict[str, Any]:
        """What the model has learned besides its weights, as JSON."""
        return {}

    def restore(self, fitted: dict[str, Any]) -> None:
        """The reverse of `fitted`."""

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gaszoo"] = self.saved()._replace(tensors={})._asdict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take on the checkpoint's architecture, whose sizes may have come from its data."""
        if "gaszoo" not in checkpoint:
            return
        saved = Saved(**checkpoint["gaszoo"])
        self._require_task(saved.task)
        ours = type(self.net).__name__, getattr(self.net, "settings", {})
        if ours != (saved.architecture, saved.architecture_settings):
            self.net = self._build_net(saved).train(self.training)
        self.restore(saved.fitted)
        self.card = saved.card | self.card

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: PathLike, map_location: Any = None, **changes: Any
    ) -> Self:
        """Lightning's own, with the network rebuilt from the checkpoint. It is in eval mode.

        Args:
            checkpoint_path: A checkpoint of this task.
            map_location: The device to load onto.
            changes: Arguments of the constructor to replace, or Lightning's other options.
        """
        with located(checkpoint_path):
            saved = read_checkpoint(Path(checkpoint_path))
            cls._require_task(saved.task)
            arguments = saved.module_settings | changes
            if "net" not in arguments:
                arguments["net"] = cls._build_net(saved)
        return super().load_from_checkpoint(Path(checkpoint_path), map_location, **arguments).eval()

    @property
    def report(self) -> Report | None:
        """What `finetune` found, if this model came from it."""
        return Report.from_json(self.card["finetune"]) if "finetune" in self.card else None

    def saved(self) -> Saved:
        """All that a saved model holds."""
        settings = getattr(self.net, "settings", {}), self.settings()
        name = type(self.net).__name__
        return Saved(self.task, name, *settings, self.card, self.fitted(), self.state_dict())

    def save(self, folder: PathLike) -> None:
        """Write a folder that `gaszoo.load` opens. It holds no training data."""
        self.check_savable()
        write_saved(self.saved(), Path(folder))

    def check_savable(self) -> None:
        """Refuse a network that could not be rebuilt from its name and settings."""
        ours = type(self.net)
        known = self.find_architecture(ours.__name__)
        if known is None:
            raise InputError(f"{ours.__name__} cannot be saved: decorate it with @gaszoo.register")
        if known.__module__ != ours.__module__:
            raise InputError(
                f"{ours.__name__} cannot be saved: {known.__module__} has that name; rename yours"
            )
        try:
            json.dumps(getattr(self.net, "settings", {}))
        except TypeError as error:
            raise InputError(
                f"{ours.__name__} cannot be saved: its arguments must be plain values ({error})"
            ) from None

    @classmethod
    def find_architecture(cls, name: str) -> type[nn.Module] | None:
        """One of the task's own networks, or one that `gaszoo.register` was given."""
        if name in cls.architectures:
            return getattr(import_module(cls.architectures[name]), name)
        return find_registered(name, cls.contract or nn.Module)

    @classmethod
    def _architecture_of(cls, saved: Saved) -> type[nn.Module]:
        architecture = cls.find_architecture(saved.architecture)
        if architecture is None:
            raise InputError(
                f"its architecture '{saved.architecture}' is unknown; import the code that "
                "registers it, install its plugin, or upgrade gaszoo"
            )
        return architecture

    @classmethod
    def _build_net(cls, saved: Saved) -> nn.Module:
        # Building draws initial weights, which must not disturb the user's random numbers.
        with torch.random.fork_rng(devices=[]):
            return cls._architecture_of(saved)(**saved.architecture_settings)

    @classmethod
    def _require_task(cls, task: str) -> None:
        if task != cls.task:
            raise InputError(f"those weights are for the {task} task, not {cls.task}")

    @classmethod
    def from_saved(cls, saved: Saved) -> Self:
        """The model as it was saved."""
        try:
            module = cls(cls._build_net(saved), **saved.module_settings)
            module.load_state_dict(saved.tensors)
            module.restore(saved.fitted)
        except (TypeError, RuntimeError) as error:
            raise InputError(f"model.json does not fit the weights: {error}") from None
        module.card = saved.card
        return module

    @classmethod
    def untrained(cls, saved: Saved) -> Self:
        """Its architecture alone, with new weights and nothing that came from its data."""
        architecture = cls._architecture_of(saved)
        from_data = getattr(architecture, "from_data", ())
        settings = {k: v for k, v in saved.architecture_settings.items() if k not in from_data}
        return cls(architecture(**settings), **saved.module_settings)

    def adopt(self, other: "ZooModule") -> None:
        """Take another model's network and weights, and keep our own training settings."""
        self._require_task(other.task)
        self.net = other.net.train()
        self.card = dict(other.card)
        self.restore(other.fitted())

    def copy(self) -> Self:
        """An independent model on the CPU, without the Trainer that this one may be tied to."""
        twin = type(self)(deepcopy(self.net).cpu(), **self.settings())
        twin.card = deepcopy(self.card)
        twin.card.pop("half_precision", None)
        twin.restore(deepcopy(self.fitted()))
        return twin

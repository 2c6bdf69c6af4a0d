"""How a model is saved, reopened and copied."""

import json
from collections.abc import Mapping
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import lightning
import torch
from torch import nn

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike
from gaszoo.results.report import Report
from gaszoo.training.architecture import Architecture, find_registered
from gaszoo.training.saved import Saved, read_checkpoint, write_saved
from gaszoo.training.shapes import check_shape


class StorableModule(lightning.LightningModule):
    """A network and what was learned beside it, which can be rebuilt from names and settings.

    Attributes:
        task: The name that saved models give it.
        contract: The abstract class of its networks. Without one, a network is any module with
            a dictionary of `settings`.
        architectures: By class name, the modules of its own networks, imported when they are used.
        fitted_types: By name, the type of each part of `fitted`. Opening a model checks them.
        card: Where the weights came from and how they scored.
    """

    task: ClassVar[str]
    contract: ClassVar[type[Architecture] | None] = None
    architectures: ClassVar[Mapping[str, str]] = {}
    fitted_types: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        if self.contract is not None and not isinstance(net, self.contract):
            raise InputError(
                f"{type(net).__name__} must be a subclass of gaszoo.{self.contract.__name__}"
            )
        self.net: Any = net
        self.card: dict[str, Any] = {}

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, other than `net`."""
        return {}

    def fitted(self) -> dict[str, Any]:
        """What the model has learned besides its weights, as JSON."""
        return {}

    def restore(self, fitted: dict[str, Any]) -> None:
        """The reverse of `fitted`."""

    def _restore_checked(self, fitted: dict[str, Any]) -> None:
        for name, declared in self.fitted_types.items():
            if name in fitted:
                check_shape(fitted[name], declared, f"fitted.{name}")
        self.restore(fitted)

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
        self._restore_checked(saved.fitted)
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
            module._restore_checked(saved.fitted)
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

    def adopt(self, other: "StorableModule") -> None:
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

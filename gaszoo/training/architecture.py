"""What every task asks of a network, and how a new one becomes known by name."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self, TypeVar

from torch import Tensor, nn

Registered = TypeVar("Registered", bound=type[nn.Module])

_REGISTERED: list[type[nn.Module]] = []


class Architecture(nn.Module, ABC):
    """The base of each task's abstract network.

    Attributes:
        settings: The constructor's arguments, recorded for you. They are saved as JSON, and must
            rebuild a network that the weights fit.
        from_data: Those of the settings that `adapt` takes from the training data.
        tuning_rate: The peak learning rate of `finetune`.
    """

    settings: dict[str, Any]
    from_data: ClassVar[tuple[str, ...]] = ()
    tuning_rate: ClassVar[float] = 2e-3

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        net = super().__new__(cls)
        net.__dict__["settings"] = _by_name(inspect.signature(net.__init__), args, kwargs)  # type: ignore[misc]
        return net

    def adapt(self, batches: Iterable[Any]) -> None:
        """Called with the training batches before each fit, to set scalers and sizes."""

    @abstractmethod
    def forecast_and_loss(self, batch: Any) -> tuple[Tensor, Tensor | None]:
        """The point forecast of a batch, and the loss to train on."""


def _by_name(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Defaults too, so that a saved model outlives a change of them."""
    named = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    defaults = {p.name: p.default for p in named if p.default is not p.empty}
    positional = {p.name: value for p, value in zip(named, args, strict=False)}
    return defaults | positional | kwargs


def register(architecture: Registered) -> Registered:
    """A class decorator: saved models can now name this network, and `gaszoo.load` rebuilds it.

    Args:
        architecture: A subclass of a task's abstract network, such as `gaszoo.SurrogateNet`.
    """
    _REGISTERED.append(architecture)
    return architecture


def find_registered(name: str, contract: type[nn.Module]) -> type[nn.Module] | None:
    """The newest class of that name, since a notebook may define one again."""
    matches = (c for c in reversed(_REGISTERED) if c.__name__ == name and issubclass(c, contract))
    return next(matches, None)

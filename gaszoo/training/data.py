"""What the DataModules share."""

from collections.abc import Callable
from typing import Any, TypeVar

import lightning
import numpy as np
from torch.utils.data import DataLoader, Dataset

Prepared = TypeVar("Prepared")
SPLITS = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",), "predict": ("test",)}


class ZooData(lightning.LightningDataModule):
    """Its datasets hold whole batches, which processes share out between them."""

    def batches(self, split: str) -> Dataset[Any]:
        raise NotImplementedError

    def once(self, prepare: Callable[[], Prepared]) -> Prepared:
        """The first process prepares, and sends the others its result: they need no shared disk."""
        trainer = self.trainer
        if trainer is None or trainer.world_size == 1:
            return prepare()
        return trainer.strategy.broadcast(prepare() if trainer.is_global_zero else None)  # type: ignore[return-value]

    def describe(self) -> dict[str, object]:
        """What a saved model records of its training data."""
        return {}

    def train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(
            self.batches("train"), batch_size=None, shuffle=True, collate_fn=_as_it_is
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.batches("val"), batch_size=None, collate_fn=_as_it_is)

    def test_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.batches("test"), batch_size=None, collate_fn=_as_it_is)

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.test_dataloader()


def _as_it_is(batch: Any) -> Any:
    return batch


class Batches(Dataset[Any]):
    """`make` builds a batch from some of `items`, which are shuffled once if `seed` is given."""

    def __init__(
        self,
        items: np.ndarray,
        size: int,
        make: Callable[[np.ndarray], Any],
        seed: int | None = None,
    ) -> None:
        items = items if seed is None else np.random.default_rng(seed).permutation(items)
        self.parts, self.make = np.array_split(items, max(-(-len(items) // size), 1)), make

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> Any:
        return self.make(self.parts[index])


def share_of(count: int, split: str, val: float = 0.1, test: float = 0.1) -> range:
    """Train, val and test in that order."""
    tested = max(int(count * test), 1) if test else 0
    trained = count - tested - max(int(count * val), 1)
    return {
        "train": range(trained),
        "val": range(trained, count - tested),
        "test": range(count - tested, count),
    }[split]

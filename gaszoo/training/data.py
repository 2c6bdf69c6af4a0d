"""What the DataModules share."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import lightning
import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import DataLoader, Dataset

Prepared = TypeVar("Prepared")
SPLITS = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",), "predict": ("test",)}


class Labels(NamedTuple):
    """What `gaszoo predict` calls the parts of a batch."""

    cases: Iterable[object]  # [cases], such as the time of each one's first forecast row
    series: ArrayLike  # [series], or [cases, series]


class ZooData(lightning.LightningDataModule):
    """Its datasets hold whole batches, which processes share out between them."""

    def batches(self, split: str) -> Dataset[Any]:
        """The batches of `train`, `val` or `test`."""
        raise NotImplementedError

    def needed(self, count: int, each_batch: int = 1, least: int = 1) -> int:
        """How many of `count` things to build: all, except in a `fast_dev_run`.

        Args:
            count: How many a whole run uses.
            each_batch: How many are sure to fill one batch.
            least: The fewest that can be split and scored.
        """
        if not self._trial_batches or self.trainer is None:
            return count
        return min(count, max(self._trial_batches * self.trainer.world_size * each_batch, least))

    @property
    def _trial_batches(self) -> int:
        return int(getattr(self.trainer, "fast_dev_run", 0))

    def teardown(self, stage: str) -> None:
        # A later run must not train on the little that a trial built.
        if self._trial_batches:
            self.forget()
            self.trainer = None

    def forget(self) -> None:
        """Drop whatever `setup` built from the sizes that `needed` gave."""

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
    """Batches that are built when they are asked for.

    Args:
        items: What the cases are made from, such as row numbers.
        size: The most cases in a batch.
        make: Builds a batch from some of the items.
        seed: If given, the items are shuffled once.
        label: Names the cases and series of those items.
    """

    def __init__(
        self,
        items: np.ndarray,
        size: int,
        make: Callable[[np.ndarray], Any],
        seed: int | None = None,
        label: Callable[[np.ndarray], Labels] | None = None,
    ) -> None:
        items = items if seed is None else np.random.default_rng(seed).permutation(items)
        self.parts = np.array_split(items, max(-(-len(items) // size), 1))
        self.make = make
        self.label = label

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, index: int) -> Any:
        return self.make(self.parts[index])

    def labels(self, index: int) -> Labels | None:
        return None if self.label is None else self.label(self.parts[index])


def share_of(count: int, split: str, val: float = 0.1, test: float = 0.1) -> range:
    """Train, val and test in that order."""
    tested = max(int(count * test), 1) if test else 0
    trained = count - tested - max(int(count * val), 1)
    return {
        "train": range(trained),
        "val": range(trained, count - tested),
        "test": range(count - tested, count),
    }[split]

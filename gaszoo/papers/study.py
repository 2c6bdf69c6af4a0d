"""What rebuilding any paper needs: recipes trained side by side, and tables written out."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from gaszoo.datamodules.demand import Source
from gaszoo.errors import InputError, located
from gaszoo.files import read_yaml
from gaszoo.results.plots import save_figure
from gaszoo.tables.io import write_table
from gaszoo.training.module import ZooModule
from gaszoo.zoo.loading import load

Choice = TypeVar("Choice")
# Training until validation stops improving: see `until_plateau`.
LEAST_GAIN = 0.005
CUT_FACTOR = 0.3
PATIENCES_TO_STOP = 3


@dataclass(frozen=True)
class Study:
    """One rebuilding of a paper's tables.

    Args:
        folder: Where the tables, figures and runs go.
        size: `tiny` to check that it runs, `default` for 2 cores, `long` to train every run until
            it stops improving, or `full` as published.
        tables: Measured demand, for the two demand papers.
        seed: Of the weights and the order of batches, if not the recipes'. The data stays the same.
    """

    folder: Path
    size: str = "default"
    tables: Sequence[Source] = ()
    seed: int | None = None

    def pick(self, tiny: Choice, default: Choice, full: Choice) -> Choice:
        return {"tiny": tiny, "default": default, "long": default, "full": full}[self.size]

    def run_folder(self, name: str) -> Path:
        kind = self.size if self.seed is None else f"{self.size}-{self.seed}"
        return self.folder / "runs" / kind / name

    def train(self, runs: Mapping[str, Sequence[str]]) -> dict[str, ZooModule]:
        """Run `gaszoo fit` with each list of arguments. A run that has finished is kept."""
        tasks = (delayed(self._fit)(name, arguments) for name, arguments in runs.items())
        workers = Parallel(self.pick(-1, -1, 1), prefer="threads", return_as="generator")
        list(tqdm(workers(tasks), "Training", len(runs)))
        return self.trained(runs)

    def trained(self, names: Iterable[str]) -> dict[str, ZooModule]:
        """These runs' best models. It writes how long each was trained."""
        models = {name: load(self.run_folder(name) / "model") for name in names}
        lengths = {
            name: {
                "best_at_step": model.card["steps"],
                "stopped_improving": model.card.get("stopped_improving", False),
            }
            for name, model in models.items()
        }
        title = "The runs; draw no conclusion from one that had not stopped improving"
        self.table("training", title, pd.DataFrame(lengths).T)
        return models

    def _fit(self, name: str, arguments: Sequence[str]) -> None:
        root = self.run_folder(name)
        stamp = root / "done"
        if not stamp.exists() or stamp.read_text() != json.dumps(arguments):
            command = [sys.executable, "-m", "gaszoo", "fit", *arguments]
            command += [f"--trainer.default_root_dir={root}", "--trainer.logger=false"]
            if self.seed is not None:
                command.append(f"--seed_everything={self.seed}")
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise InputError(f"training {name} failed: {done.stderr.strip().splitlines()[-1]}")
            stamp.write_text(json.dumps(arguments))

    def data_arguments(self, source: Source | None) -> list[str]:
        return [f"--data.tables={json.dumps([asdict(source)])}"] if source else []

    def table(self, name: str, title: str, table: pd.DataFrame) -> None:
        write_table(table, self.folder / f"{name}.csv")
        print(f"\n{title} ({name}.csv)\n{table.to_string(float_format='%.3g'.__mod__)}", flush=True)

    def figure(self, name: str, figure: Figure) -> None:
        save_figure(figure, self.folder / f"{name}.png")


def adam(learning_rate: float) -> list[str]:
    """Arguments for Adam at a constant rate, as three of the papers have it."""
    return ["--optimizer=Adam", f"--optimizer.lr={learning_rate}"]


def until_plateau(learning_rate: float, patience: int, most_epochs: int) -> list[str]:
    """Arguments to train until validation stops improving, in fewer steps than the papers take.

    The rate is cut after `patience` validations without a gain. Training stops when two cuts in a
    row have brought none.
    """
    stop = {
        "class_path": "gaszoo.training.callbacks.StopAtPlateau",
        "init_args": {"patience": PATIENCES_TO_STOP * patience, "least_gain": LEAST_GAIN},
    }
    return [
        *adam(learning_rate),
        "--lr_scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau",
        f"--lr_scheduler.factor={CUT_FACTOR}",
        f"--lr_scheduler.patience={patience - 1}",
        f"--lr_scheduler.threshold={LEAST_GAIN}",
        f"--trainer.callbacks={json.dumps([stop])}",
        f"--trainer.max_epochs={most_epochs}",
    ]


def point_scores(forecast: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The papers' four scores. Blank truths are left out, and zeros from the MAPE."""
    known = ~np.isnan(truth + forecast)
    error, truth = np.abs(forecast - truth)[known], truth[known]
    return {
        "mae": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "mape_pct": 100 * (error[truth > 0] / truth[truth > 0]).mean(),
        "r2": 1 - (error**2).mean() / truth.var(),
    }


def read_sources(path: str) -> list[Source]:
    """A recipe's `data.init_args.tables`, so that one file serves `fit` and `reproduce`."""
    with located(path):
        try:
            return [
                Source(**table) for table in read_yaml(Path(path))["data"]["init_args"]["tables"]
            ]
        except (KeyError, TypeError) as error:
            raise InputError(f"it must list tables under data.init_args.tables: {error}") from None

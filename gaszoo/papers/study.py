"""What rebuilding any paper needs: recipes trained side by side, and tables written out."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from gaszoo.errors import InputError
from gaszoo.results.plots import save_figure
from gaszoo.tables.io import write_table
from gaszoo.training.module import ZooModule
from gaszoo.zoo.registry import load

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Study:
    """`size` is `tiny` to check that it runs, `default` for 2 cores, or `full` as published."""

    folder: Path
    size: str = "default"

    def pick(self, tiny: Choice, default: Choice, full: Choice) -> Choice:
        return {"tiny": tiny, "default": default, "full": full}[self.size]

    def train(self, runs: Mapping[str, Sequence[str]]) -> dict[str, ZooModule]:
        """Run `gaszoo fit` with each list of arguments. A run that has finished is kept."""
        tasks = (delayed(self._fit)(name, arguments) for name, arguments in runs.items())
        workers = Parallel(self.pick(-1, -1, 1), prefer="threads", return_as="generator")
        folders = tqdm(workers(tasks), "Training", len(runs))
        return {name: load(folder) for name, folder in zip(runs, folders, strict=True)}

    def _fit(self, name: str, arguments: Sequence[str]) -> Path:
        root = self.folder / "runs" / self.size / name
        if not (root / "done").exists():
            command = [sys.executable, "-m", "gaszoo", "fit", *arguments]
            command += [f"--trainer.default_root_dir={root}", "--trainer.logger=false"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                raise InputError(f"training {name} failed: {done.stderr.strip().splitlines()[-1]}")
            (root / "done").touch()
        return root / "model"

    def table(self, name: str, title: str, table: pd.DataFrame) -> None:
        write_table(table, self.folder / f"{name}.csv")
        print(f"\n{title} ({name}.csv)\n{table.to_string(float_format='%.3g'.__mod__)}", flush=True)

    def figure(self, name: str, figure: Figure) -> None:
        save_figure(figure, self.folder / f"{name}.png")

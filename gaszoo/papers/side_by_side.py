"""Training the surrogate paper's runs together on one GPU, until each stops improving.

A step of these small networks is thousands of tiny kernels, and a Trainer spends its time
launching them. Here each run's step is recorded once as a CUDA graph, and all runs replay theirs
at the same time. The network, its loss and the windows are those that `gaszoo fit` uses.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from gaszoo.datamodules.surrogate import SurrogateData
from gaszoo.models.surrogate.batch import NetworkBatch
from gaszoo.models.surrogate.graph import Graph
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.paper_net import PaperNet, Variant
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.papers.study import CUT_FACTOR, LEAST_GAIN, PATIENCES_TO_STOP

_LEARNING_RATE = 0.006
_LARGEST_GRADIENT = 0.5
_PATIENCE = 4
# CUDA's libraries set themselves up in the first steps, which a graph cannot record.
_STEPS_BEFORE_RECORDING = 2


class Design(NamedTuple):
    """What sets a run apart."""

    variant: Variant
    depth: int
    seed: int


class _Scaled(NamedTuple):
    """All windows of a split, each [rows, windows, n]."""

    known: Tensor
    commands: Tensor


class _Run:
    """One network, its optimiser and its record of validations."""

    def __init__(self, net: PaperNet, design: Design, batch_size: int) -> None:
        device = next(net.parameters()).device
        self.on_gpu = device.type == "cuda"
        self.net = net
        self.depth = design.depth
        self.shuffler = torch.Generator().manual_seed(design.seed)
        self.chosen = torch.zeros(batch_size, dtype=torch.int64, device=device)
        self.rate = torch.tensor(_LEARNING_RATE, device=device)
        self.optimizer = torch.optim.Adam(
            net.parameters(), self.rate, fused=self.on_gpu, capturable=self.on_gpu
        )
        self.stream = torch.cuda.Stream() if self.on_gpu else None
        self.recording: torch.cuda.CUDAGraph | None = None
        self.steps = 0
        self.best = math.inf
        self.last_gain = math.inf
        self.waited = 0

    @property
    def has_stopped(self) -> bool:
        return self.waited >= PATIENCES_TO_STOP * _PATIENCE

    def on_its_stream(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self.stream) if self.on_gpu else nullcontext()

    def batches(self, windows: int) -> Tensor:
        """An epoch's windows [steps, batch size]."""
        size = len(self.chosen)
        order = torch.randperm(windows, generator=self.shuffler)[: windows // size * size]
        with self.on_its_stream():
            return order.view(-1, size).to(self.chosen.device)

    def step(self, graph: Graph, train: _Scaled, chosen: Tensor) -> None:
        if self.on_gpu and self.steps == _STEPS_BEFORE_RECORDING:
            self.recording = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.recording, stream=self.stream):
                self._descend(graph, train)
        with self.on_its_stream():
            self.chosen.copy_(chosen)
            if self.recording is None:
                self._descend(graph, train)
            else:
                self.recording.replay()
        self.steps += 1

    def _descend(self, graph: Graph, train: _Scaled) -> None:
        self.optimizer.zero_grad()
        rows = HISTORY_ROWS + self.depth
        self.loss(graph, _Scaled(*(part[:rows, self.chosen] for part in train))).backward()
        torch.nn.utils.clip_grad_norm_(self.net.parameters(), _LARGEST_GRADIENT)
        self.optimizer.step()

    def loss(self, graph: Graph, windows: _Scaled) -> Tensor:
        return self.net.loss(graph, self.net.rolled(graph, *windows), windows.known)

    def note(self, loss: float) -> bool:
        """Follow `until_plateau` after a validation. It says whether this was the best so far."""
        self.waited += 1
        if loss < (1 - LEAST_GAIN) * self.last_gain:
            self.last_gain = loss
            self.waited = 0
        if self.waited and self.waited % _PATIENCE == 0:
            self.rate *= CUT_FACTOR
        is_best = loss < self.best
        self.best = loss if is_best else self.best
        return is_best


def train_side_by_side(
    designs: Mapping[Path, Design],
    data: SurrogateData,
    batch_size: int = 128,
    most_epochs: int = 1000,
) -> None:
    """Keep each run's best model in its folder. Without a GPU it takes hours.

    Args:
        designs: By the folder to save to.
        data: Of one network, set up to fit.
        batch_size: Windows per step.
        most_epochs: For a run that goes on improving.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    scaling = PaperNet()
    scaling.adapt(data.train_dataloader())
    train = _scaled(scaling, data.train_dataloader(), device)
    val = _scaled(scaling, data.val_dataloader(), device)
    scaling.to(device)
    graph = scaling.graph(scaling.batch_for(data.batches("val").window(0)))
    runs = {
        folder: _Run(_new_net(design, scaling).to(device), design, batch_size)
        for folder, design in designs.items()
    }
    kept: dict[Path, Surrogate] = {}
    for _ in tqdm(range(most_epochs), "Epochs"):
        _wait_for(device)
        orders = [run.batches(train.known.shape[1]) for run in runs.values()]
        for batches in zip(*orders, strict=True):
            for run, chosen in zip(runs.values(), batches, strict=True):
                run.step(graph, train, chosen)
        _wait_for(device)
        for folder, run in runs.items():
            with torch.no_grad():
                loss = run.loss(graph, val).item()
            if run.note(loss):
                kept[folder] = Surrogate(run.net).copy()
                kept[folder].card = {"steps": run.steps, "scores": {"val/loss": loss}}
            if run.best == loss or run.has_stopped:
                kept[folder].card["stopped_improving"] = run.has_stopped
                kept[folder].save(folder)
        runs = {folder: run for folder, run in runs.items() if not run.has_stopped}
        if not runs:
            return


def _scaled(net: PaperNet, batches: Iterable[NetworkBatch], device: torch.device) -> _Scaled:
    parts = zip(*map(net.scaled, batches), strict=True)
    return _Scaled(*(torch.cat(part, dim=1).to(device) for part in parts))


def _new_net(design: Design, scaling: PaperNet) -> PaperNet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(design.seed)
        net = PaperNet(variant=design.variant)
    net.load_state_dict(dict(scaling.named_buffers()), strict=False)
    return net


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()

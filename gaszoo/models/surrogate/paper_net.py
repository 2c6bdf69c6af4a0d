"""`surrogate-6h-paper`: equations 1 to 26 of the surrogate paper, and its baselines.

Hidden tensors are [time, B, graph nodes, width].
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from gaszoo.errors import InputError
from gaszoo.models.surrogate.batch import NetworkBatch, NetworkStates
from gaszoo.models.surrogate.graph import (
    TYPES,
    Graph,
    graph_commands,
    graph_of,
    graph_states,
    network_states,
)
from gaszoo.models.surrogate.net import SurrogateNet
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.training.scalers import Fitted, MinMax

Variant = Literal["full", "no_gate", "gcn_lstm", "lstm"]
STEPS_OUT = 2
_STATES, _COMMANDS = ([len(features[part]) for features in TYPES.values()] for part in range(2))


class Roll(NamedTuple):
    states: Tensor  # [STEPS_OUT, B, n], normalised
    inertia: Tensor
    driven: Tensor


def _mlp(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def _by_type(values: Tensor, graph: Graph, features: list[int]) -> list[Tensor]:
    parts = values.split([n * f for n, f in zip(graph.counts, features, strict=True)], dim=-1)
    shapes = zip(parts, graph.counts, features, strict=True)
    return [part.reshape(*part.shape[:-1], n, f) for part, n, f in shapes]


def _extremes(values: Tensor) -> list[np.ndarray]:
    """Of each column of [B, rows, n], without the blanks."""
    return [extreme.reduce(values.cpu().numpy(), (0, 1)) for extreme in (np.fmin, np.fmax)]


class Encoder(nn.Module):
    """Eq. 2 to 5 and 8 to 10: an MLP per type, scattered to the graph, then one shared GCN."""

    def __init__(self, features: list[int], width: int, typed: bool, spatial: bool) -> None:
        super().__init__()
        self.typed, self.width, self.widest = typed, width, max(features)
        sizes = dict(zip(TYPES, features, strict=True)) if typed else {"any": self.widest}
        self.mlps = nn.ModuleDict({kind: _mlp(n, width, width) for kind, n in sizes.items() if n})
        self.gcn = GCNConv(width, width, normalize=False, bias=False) if spatial else None

    def forward(self, parts: list[Tensor], graph: Graph) -> Tensor:
        if self.typed:
            codes = [
                self.mlps[kind](x) if kind in self.mlps else x.new_zeros(*x.shape[:-1], self.width)
                for kind, x in zip(TYPES, parts, strict=True)
            ]
            hidden = torch.cat(codes, dim=2)
        else:
            padded = [nn.functional.pad(x, (0, self.widest - x.shape[-1])) for x in parts]
            hidden = self.mlps["any"](torch.cat(padded, dim=2))
        if self.gcn is not None:
            hidden = self.gcn(hidden, graph.edges, graph.edge_weights)
        return torch.tanh(hidden)


class PaperNet(Fitted, SurrogateNet):
    """The published network. Its normalisation ties it to the network that it was trained on.

    Args:
        width: Of every hidden layer.
        variant: `no_gate` adds commands ungated. `gcn_lstm` also treats all elements alike and
            concatenates history with commands. `lstm` is that without the graph.
        trend_weight: Weight of Eq. 24 against Eq. 23.
    """

    topology: Tensor

    def __init__(
        self, width: int = 32, variant: Variant = "full", trend_weight: float = 0.5
    ) -> None:
        super().__init__()
        self.typed, self.trend_weight = variant in ("full", "no_gate"), trend_weight
        self._graphs: dict[Hashable, Graph] = {}
        self.register_buffer("topology", torch.zeros(0, dtype=torch.uint8))
        self.state_scaler, self.command_scaler = MinMax(log=True), MinMax(log=True)
        both = [s + c for s, c in zip(_STATES, _COMMANDS, strict=True)]
        self.history = Encoder(both, width, self.typed, variant != "lstm")
        self.commands = Encoder(_COMMANDS, width, self.typed, variant != "lstm")
        self.past = nn.LSTM(width, width, num_layers=2)
        self.gate = _mlp(2 * width, width, width) if variant == "full" else None
        self.ahead = nn.LSTM(width if self.typed else 2 * width, width, num_layers=2)
        outputs = dict(zip(TYPES, _STATES, strict=True)) if self.typed else {"any": max(_STATES)}
        self.refine = nn.ModuleDict({k: nn.LSTM(width, width) for k, n in outputs.items() if n})
        self.decode = nn.ModuleDict({k: _mlp(width, width, n) for k, n in outputs.items() if n})

    def fits(self, batch: NetworkBatch) -> bool:
        """Whether it was trained on the batch's network."""
        return bytes(self.topology.tolist()).hex() == batch.topology

    def graph(self, batch: NetworkBatch) -> Graph:
        """The last one is kept, since every batch has the same."""
        key = batch.topology, batch.nodes.dtype, batch.nodes.device
        if key not in self._graphs:
            self._graphs = {key: graph_of(batch)}
        return self._graphs[key]

    def adapt(self, batches: Iterable[NetworkBatch]) -> None:
        """Fit the normalisation to training windows, unless it is already their network's."""
        states = []
        commands = []
        topologies = set()
        for batch in batches:
            topologies.add(batch.topology)
            if self.fits(batch):
                return
            if len(topologies) > 1:
                raise InputError("the paper's model trains on one network; set --data.network")
            graph = self.graph(batch)
            states += _extremes(graph_states(graph, batch))
            commands += _extremes(graph_commands(graph, batch))
        self.state_scaler.fit(np.array(states))
        self.command_scaler.fit(np.array(commands))
        self.topology = self.topology.new_tensor(list(bytes.fromhex(topologies.pop())))

    def forward(self, batch: NetworkBatch) -> NetworkStates:
        """NaN where the paper forecasts nothing."""
        return self.states_and_loss(batch)[0]

    def states_and_loss(self, batch: NetworkBatch) -> tuple[NetworkStates, Tensor]:
        graph = self.graph(batch)
        known, commands = self.scaled(batch)
        rolls = self.rolled(graph, known, commands)
        forecast = self.state_scaler.restore(rolls[:, 0].transpose(0, 1))
        loss = rolls.new_zeros(()) if batch.truth is None else self.loss(graph, rolls, known)
        return network_states(graph, forecast), loss

    def scaled(self, batch: NetworkBatch) -> tuple[Tensor, Tensor]:
        """The known states and the commands, each [rows, B, n]."""
        if not self.fits(batch):
            raise InputError(
                "these weights fit another network (the shipped ones, gaszoo.demo_case()); "
                "run finetune on yours first, or use surrogate-6h"
            )
        graph = self.graph(batch)
        states = self.state_scaler(graph_states(graph, batch))
        commands = self.command_scaler(graph_commands(graph, batch))
        return states.transpose(0, 1), commands.transpose(0, 1)

    def rolled(self, graph: Graph, known: Tensor, commands: Tensor) -> Tensor:
        """From what `scaled` gives, each roll's states [T, STEPS_OUT, B, n]."""
        return torch.stack([roll.states for roll in self._rolls(graph, known, commands)])

    def loss(self, graph: Graph, rolls: Tensor, known: Tensor) -> Tensor:
        """The published loss, Eq. 23 to 25, at equal weights for types and variables."""
        truth = known[HISTORY_ROWS:]
        first = rolls[:, 0] - truth
        # The last roll's second step lies beyond the window.
        second = torch.cat([rolls[:-1, 1] - truth[1:], first[-1:]])
        squared = (first**2 + second**2) / 2 + self.trend_weight * (second - first) ** 2
        by_type = [
            part.mean(dim=(1, 2, 3)) for part in _by_type(squared, graph, _STATES) if part.numel()
        ]
        weight = torch.linspace(0.75, 1.25, len(rolls), device=rolls.device)
        return (weight * torch.stack(by_type).mean(dim=0)).mean()

    def contributions(self, window: Window) -> Tensor:
        """Sizes [2, T, nodes + links] of the two terms of Eq. 13, for one case."""
        batch = self.batch_for(window)
        graph = self.graph(batch)
        rolls = self._rolls(graph, *self.scaled(batch))
        terms = torch.stack([torch.stack(roll[1:])[:, 0, 0] for roll in rolls], dim=1)
        sizes = torch.zeros(*terms.shape[:2], graph.nodes + graph.links)
        sizes[..., graph.elements] = terms.abs().sum(-1).float().cpu()
        return sizes

    def _rolls(self, graph: Graph, known: Tensor, commands: Tensor) -> Iterator[Roll]:
        """Eq. 21 and 22: each roll's first step is backfilled into the next one's history."""
        parts = _by_type(torch.cat([commands, commands[-1:]]), graph, _COMMANDS)

        def encoded(states: Tensor, rows: slice) -> Tensor:
            pairs = zip(_by_type(states, graph, _STATES), parts, strict=True)
            return self.history([torch.cat([s, c[rows]], dim=-1) for s, c in pairs], graph)

        seen = encoded(known[:HISTORY_ROWS], slice(HISTORY_ROWS))
        driving = self.commands([part[HISTORY_ROWS:] for part in parts], graph)
        for step in range(len(commands) - HISTORY_ROWS):
            roll = self._step(graph, seen, driving[step : step + STEPS_OUT])
            yield roll
            row = HISTORY_ROWS + step
            seen = torch.cat([seen[1:], encoded(roll.states[:1], slice(row, row + 1))])

    def _step(self, graph: Graph, seen: Tensor, driven: Tensor) -> Roll:
        remembered, memory = self.past(seen.flatten(1, 2))  # Eq. 6
        inertia = remembered[-1].view_as(seen[0]).expand_as(driven)  # Eq. 11
        both = torch.cat([inertia, driven], dim=-1)
        if self.gate is not None:
            driven = self.gate(both).sigmoid() * driven  # Eq. 12
        fused = inertia + driven if self.typed else both  # Eq. 13
        hidden = self.ahead(fused.flatten(1, 2), memory)[0].view_as(driven)  # Eq. 16

        def decoded(kind: str, x: Tensor) -> Tensor:  # Eq. 18 and 19
            return self.decode[kind](self.refine[kind](x.flatten(1, 2))[0].view_as(x))

        if self.typed:
            split = zip(TYPES, hidden.split(graph.counts, dim=2), strict=True)
            outputs = [decoded(kind, x) for kind, x in split if kind in self.decode and x.numel()]
        else:
            shared = decoded("any", hidden).split(graph.counts, dim=2)
            outputs = [x[..., :n] for x, n in zip(shared, _STATES, strict=True)]
        return Roll(torch.cat([x.flatten(2) for x in outputs], dim=-1), inertia, driven)

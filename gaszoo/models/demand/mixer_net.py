"""The network of `demand-72h` and `load-40d`. It is shared by all series and all lead times."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from gaszoo.models.demand.evidence import CONTEXT, FACTS, SIGNALS
from gaszoo.models.demand.net import LEVELS, MEDIAN, DemandNet, EvidenceBatch, pinball_loss


class MixerNet(DemandNet):
    """Weighs the signals to correct each series' fitted response, and gives the quantiles.

    Args:
        width: Of the hidden layers.
        members: How many networks are trained side by side and averaged.
        dropout: On the context and the hidden layers.
        series: Those that fine-tuning has given a code of their own.
    """

    from_data = ("series",)
    tuning_rate = 4e-4

    def __init__(
        self, width: int = 96, members: int = 1, dropout: float = 0.1, series: tuple[str, ...] = ()
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Member(width, dropout) for _ in range(members))
        self.series = {name: number for number, name in enumerate(series, 1)}
        self.codes = nn.Embedding.from_pretrained(torch.zeros(1 + len(series), width), False, 0)

    def add_series(self, names: Iterable[str]) -> None:
        added = [name for name in names if name not in self.series]
        self.settings["series"] = (*self.series, *added)
        self.series = {name: number for number, name in enumerate([*self.series, *added], 1)}
        weight = nn.functional.pad(self.codes.weight.detach(), (0, 0, 0, len(added)))
        self.codes = nn.Embedding.from_pretrained(weight, False, 0)

    def _each(self, batch: EvidenceBatch) -> Tensor:
        """Quantiles [members, B, leads, LEVELS], which may be negative."""
        precision = self.codes.weight.dtype
        signals = batch.signals.to(precision)
        inputs = torch.cat(
            [nn.functional.softsign(signals / 3) * 3, batch.facts.to(precision)], dim=-1
        )
        code = self.codes(
            torch.tensor([self.series.get(name, 0) for name in batch.names], device=inputs.device)
        )
        outputs = torch.stack(
            [member(inputs, batch.context, 4 * code) for member in self.members]
        ).to(precision)
        weights, gaps = outputs.split([SIGNALS, len(LEVELS) - 1], dim=-1)
        centre = batch.base + batch.spread * (0.25 * weights * signals).sum(-1)
        gaps = nn.functional.softplus(gaps - 1) * torch.hypot(batch.spread, batch.doubt)[..., None]
        edges = nn.functional.pad(gaps.cumsum(-1), (1, 0))
        return centre[..., None] + edges - edges[..., MEDIAN, None]

    def forward(self, batch: EvidenceBatch) -> Tensor:
        """Quantiles [B, leads, LEVELS], which never cross or go below zero."""
        return self._each(batch).mean(dim=0).clamp(min=0) * (batch.level[..., None] > 1e-9)

    def forecast_and_loss(self, batch: EvidenceBatch) -> tuple[Tensor, Tensor]:
        """Each member is trained on its own loss."""
        each = self._each(batch)
        return each[..., MEDIAN, None].mean(dim=0).clamp(min=0), pinball_loss(each, batch)


class _Member(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(CONTEXT, width),
            nn.SiLU(),
            nn.Dropout(dropout),
            nn.Linear(width, 2 * width),
        )
        self.read, self.mix = nn.Linear(SIGNALS + FACTS, width), nn.Linear(width, width)
        self.across, self.head = (
            nn.Linear(width, width),
            nn.Linear(width, SIGNALS + len(LEVELS) - 1),
        )
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, inputs: Tensor, context: Tensor, code: Tensor) -> Tensor:
        shift, gain = self.context(context)[:, None].chunk(2, dim=-1)
        hidden = (self.read(inputs) + (shift + code[:, None])).relu()
        overall = self.across(hidden.mean(dim=1, keepdim=True)) + gain
        return self.head(hidden + (self.mix(hidden) + overall).relu())

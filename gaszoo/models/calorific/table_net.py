"""`calorific-15h-paper`: the stacked CNN-LSTM, and the baselines of the paper's Table 3."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.models.calorific.net import CalorificNet, TableBatch
from gaszoo.training.scalers import Fitted, MinMax

Kind = Literal["cnn_lstm", "lstm", "cnn", "bpnn", "svr"]
_SVR_GAMMA, _SVR_PENALTY, _SVR_SAMPLES = 0.01, 40.0, 4000


class ReluLSTM(nn.Module):
    """Eq. 6 to 11 with ReLU for tanh, as section 4 has it. Torch's own LSTM has no such option."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.read, self.recur = (
            nn.Linear(inputs, 4 * width),
            nn.Linear(width, 4 * width, bias=False),
        )
        self.read.bias.data[:width] = 1.0

    def forward(self, x: Tensor) -> Tensor:
        outputs = [x.new_zeros(len(x), self.recur.in_features)]
        cell = outputs[0]
        for driven in self.read(x).unbind(1):
            forget, enter, leave, update = (driven + self.recur(outputs[-1])).chunk(4, dim=-1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * update.relu()
            outputs.append(leave.sigmoid() * cell.relu())
        return torch.stack(outputs[1:], dim=1)


class _Last(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, -1]


class _SupportVectors(Fitted):
    vectors: Tensor
    duals: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(0))
        self.register_buffer("duals", torch.zeros(0))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def _kernel(self, x: Tensor) -> Tensor:
        return (-_SVR_GAMMA * torch.cdist(x.flatten(1).to(self.vectors), self.vectors) ** 2).exp()

    def fit(self, x: Tensor, y: Tensor) -> None:
        from sklearn.svm import SVR

        self.vectors, self.duals = x.flatten(1), torch.zeros(len(x), y.shape[1])
        kernel = self._kernel(x).double().numpy()
        for output, values in enumerate(y.T.numpy()):
            fit = SVR(kernel="precomputed", C=_SVR_PENALTY, epsilon=0.01).fit(kernel, values)
            self.duals[fit.support_, output] = torch.tensor(fit.dual_coef_[0]).float()
            self.bias.data[output] = fit.intercept_[0]

    def forward(self, x: Tensor) -> Tensor:
        return self._kernel(x) @ self.duals + self.bias


class TableNet(CalorificNet):
    """Maps the last hours of a table's columns to the next hours of its targets.

    Args:
        kind: The paper's model or one of its baselines.
        width: Of the LSTM layers.
        lookback: Hours in. It and the rest are taken from the training data.
        horizon: Hours out.
        columns: The input columns.
        targets: The columns to forecast.
    """

    view = "table"
    from_data = ("columns", "targets")

    def __init__(
        self,
        kind: Kind = "cnn_lstm",
        width: int = 300,
        lookback: int = 24,
        horizon: int = 15,
        columns: tuple[str, ...] = (),
        targets: tuple[str, ...] = (),
    ) -> None:
        super().__init__()
        self.kind, self.width = kind, width
        self.input_scaler, self.target_scaler = MinMax(), MinMax()
        self._build(lookback, horizon, tuple(columns), tuple(targets))

    def _build(
        self, lookback: int, horizon: int, columns: tuple[str, ...], targets: tuple[str, ...]
    ) -> None:
        self.lookback, self.horizon, self.columns, self.targets = (
            lookback,
            horizon,
            columns,
            targets,
        )
        shape = {"lookback": lookback, "horizon": horizon, "columns": columns, "targets": targets}
        self.settings = {"kind": self.kind, "width": self.width} | shape
        inputs, outputs, width = max(len(columns), 1), horizon * max(len(targets), 1), self.width

        def dense(*sizes: int) -> list[nn.Module]:
            """Along a series, this is a convolution with a 1 x 1 kernel."""
            return [m for a, b in pairwise(sizes) for m in (nn.Linear(a, b), nn.ReLU())]

        match self.kind:
            case "cnn_lstm":
                memory = ReluLSTM(32, width), ReluLSTM(width, width), _Last(), nn.Dropout(0.5)
                body, last = (
                    [*dense(inputs, 64, 32), nn.MaxPool2d((2, 1)), *memory, *dense(width, 64)],
                    64,
                )
            case "lstm":
                last = width * 256 // 300
                body = [ReluLSTM(inputs, width), ReluLSTM(width, last), _Last()]
            case "cnn":
                body, last = [*dense(inputs, 128, 64), nn.Flatten()], 64 * lookback
            case _:
                body, last = [nn.Flatten(), *dense(inputs * lookback, 128, 60)], 60
        layers = (
            [_SupportVectors(outputs)]
            if self.kind == "svr"
            else [*body, nn.Linear(last, outputs), nn.Sigmoid()]
        )
        self.layers = nn.Sequential(*layers)

    def adapt(self, batches: Iterable[TableBatch]) -> None:
        """Fit to these columns, keeping every layer whose size does not depend on them."""
        seen = list(batches)
        shape = seen[0].inputs.shape[1], seen[0].target.shape[1], seen[0].columns, seen[0].targets
        if shape == (self.lookback, self.horizon, self.columns, self.targets):
            return
        earlier = self.layers.state_dict() if self.columns else {}
        self._build(*shape)
        fresh = self.layers.state_dict()
        self.layers.load_state_dict(
            {k: v for k, v in earlier.items() if v.shape == fresh[k].shape}, strict=False
        )
        inputs, target = (torch.cat([batch[part] for batch in seen]) for part in (0, 1))  # type: ignore[misc]
        self.input_scaler.fit(inputs[:, -1].numpy())
        self.target_scaler.fit(target.flatten(0, 1).numpy())
        if isinstance(vectors := self.layers[0], _SupportVectors):
            some = np.linspace(0, len(inputs) - 1, min(len(inputs), _SVR_SAMPLES)).astype(int)
            vectors.fit(
                _unit(self.input_scaler, inputs[some]),
                _unit(self.target_scaler, target[some]).flatten(1),
            )

    def _scaled_forecast(self, batch: TableBatch) -> Tensor:
        inputs = batch.inputs
        if set(batch.columns) > set(self.columns):
            inputs = inputs[..., [batch.columns.index(name) for name in self.columns]]
        scaled = _unit(self.input_scaler, inputs)
        return self.layers(scaled).view(len(inputs), self.horizon, -1).to(scaled.dtype)

    def forward(self, batch: TableBatch) -> Tensor:
        """The targets [B, horizon, targets]."""
        return self.target_scaler.restore(2 * self._scaled_forecast(batch) - 1)

    def forecast_and_loss(self, batch: TableBatch) -> tuple[Tensor, Tensor]:
        """With the paper's mean squared error."""
        scaled = self._scaled_forecast(batch)
        error = (scaled - _unit(self.target_scaler, batch.target))[~batch.target.isnan()]
        return self.target_scaler.restore(2 * scaled - 1), (error**2).mean()


def _unit(scaler: MinMax, values: Tensor) -> Tensor:
    """Eq. 16: from 0 to 1."""
    return (scaler(values) + 1) / 2

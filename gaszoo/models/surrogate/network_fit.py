"""The most probable friction, volume, offsets, offtakes and correction, given a record.

The record is simulated freely, and L-BFGS moves the parameters along the adjoint gradient.
Each epoch first measures every meter's noise and how strongly each parameter is felt.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import lightning
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaszoo.elements.kind import FLOW
from gaszoo.engine.threads import on_cores
from gaszoo.errors import SolveError
from gaszoo.estimation.calibration import Calibration, by_meter
from gaszoo.estimation.offtakes import Offtakes
from gaszoo.estimation.scales import scatter
from gaszoo.intake.columns import slots_of
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import Window, subdivided
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

ITERATIONS_PER_BATCH = 10
# Standard deviations of the priors. Friction, volume and offtakes are logarithms.
_PRIORS = {
    "all_friction": 0.4,
    "friction": 0.2,
    "all_volume": 0.1,
    "volume": 0.04,
    "offsets": 1.0,
    "all_offtakes": 1.5,
    "offtakes": 1.0,
    "weight": 0.003,
    "bias": 0.01,
}
# Student's priors among them: how much narrower the peak is, and the weight of its logarithm.
_HEAVY_TAILS = {"friction": (0.6, 2.5), "all_volume": (10.0, 5.0), "volume": (4.0, 5.0)}
# For pressure and flow, relative: a meter's likely offset, and the model's own error.
_OFFSET, _MODEL_ERROR = (5e-3, 3e-2), (5e-5, 1e-3)
_MOST_MISFIT = (2e-3, 2e-2)
# Once the large offsets are found, the rest are held this much closer to zero.
_SOUND_METER, _LOOSE_EPOCHS = 25.0, 2
_STUDENT_DEGREES = 5.0
_WARM_UP_S, _DRIFT_LAG_S = 8 * 3600.0, 3 * 3600.0
_PROBES = 6


class Stretch(NamedTuple):
    """One unbroken part of the record, weighted for the fit. Tensors are [rows, meters]."""

    window: Window
    places: np.ndarray  # each row's step
    codes: Tensor  # of its commands, which nothing that is fitted changes
    meters: Tensor  # places in the fit's offsets
    readings: Tensor
    per_noise: Tensor  # zero where a reading is missing or not to be fitted
    weight: Tensor  # [meters] below 1 where readings repeat one another's error
    drift: Tensor  # [meters] how much of the residual `lag` rows ago is still there
    lag: int


class NetworkFit(lightning.LightningModule):
    def __init__(
        self,
        network: Network,
        net: SolveNet,
        prior: Calibration,
        offtakes: Offtakes,
        meters: pd.Series,
        replays: Callable[[SolveNet, Calibration], list[Replay]],
    ) -> None:
        """`meters` has each meter's typical size, by slot."""
        super().__init__()
        self.automatic_optimization = False
        self.network, self.net, self.prior = network, net.requires_grad_(False), prior
        self.offtakes, self.meters, self.replays = offtakes, meters, replays
        layout, decode = layout_of(network), net.corrector.decode
        is_flow = (meters.index >= layout.pressure.stop).astype(int)
        # A flow meter's offset cannot be told from an offtake that is not metered.
        likely = np.take(_OFFSET, is_flow) * (1 - is_flow * bool(len(offtakes.terminals)))
        self.offset_unit = torch.tensor(meters.to_numpy() * likely)
        self.first_offsets = torch.tensor(by_meter(prior.offsets, network, meters.index.to_numpy()))
        self.first_decode = decode.weight.detach().clone(), decode.bias.detach().clone()
        pipes = len(layout.pipes)
        known = prior.log_factors(network)
        self.first_factors = torch.zeros(3, pipes, dtype=torch.float64) if known is None else known
        users, outputs = len(offtakes.terminals), decode.out_features
        self.sizes = [1, pipes, 1, pipes, len(meters), 1, users, decode.weight.numel(), outputs]
        # In standard deviations of the priors, the parameters are `centre + reach * move`.
        self.centre = torch.zeros(sum(self.sizes), dtype=torch.float64)
        self.reach, self.move = torch.ones_like(self.centre), nn.Parameter(self.centre.clone())
        self.stretches: list[Stretch] = []

    @property
    def _tightness(self) -> float:
        return 1.0 if self.current_epoch < _LOOSE_EPOCHS else _SOUND_METER

    def _deviations(self) -> dict[str, Tensor]:
        parts = (self.centre + self.reach * self.move).split(self.sizes)
        return dict(zip(_PRIORS, parts, strict=True))

    def _values(self) -> dict[str, Tensor]:
        v = {name: _PRIORS[name] * part for name, part in self._deviations().items()}
        factors = torch.stack([v["all_friction"] + v["friction"], v["all_volume"] + v["volume"]])
        # Heat transfer has a fit of its own.
        factors = nn.functional.pad(factors, (0, 0, 0, 1))
        weight, bias = self.first_decode
        return {
            "log_factors": self.first_factors + factors.clamp(-5, 5),
            "offsets": self.first_offsets + self.offset_unit * v["offsets"],
            "shares": torch.tensor(self.offtakes.shares)
            * (v["all_offtakes"] + v["offtakes"]).clamp(max=8).exp(),
            "corrector.decode.weight": weight + v["weight"].view_as(weight).float(),
            "corrector.decode.bias": bias + v["bias"].float(),
        }

    @torch.no_grad()
    def calibration(self) -> Calibration:
        """The parameters as they stand. The correction's weights go into `net`."""
        values, layout, slots = self._values(), layout_of(self.network), slots_of(self.network)
        self.net.load_state_dict(values, strict=False)
        pipes = self.network.link["id"][layout.pipes]

        def by_id(known: dict[str, float], ids: Any, numbers: Tensor) -> dict[str, float]:
            return known | {
                i: float(f"{x:.6g}") for i, x in zip(ids, numbers.tolist(), strict=True)
            }

        return Calibration(
            by_id(self.prior.friction, pipes, values["log_factors"][0].exp()),
            by_id(self.prior.volume, pipes, values["log_factors"][1].exp()),
            by_id(self.prior.offsets, map(slots.name, self.meters.index), values["offsets"]),
            by_id(
                self.prior.offtakes, layout.terminal_ids[self.offtakes.terminals], values["shares"]
            ),
            heat_transfer=self.prior.heat_transfer,
        )

    def _misfit(self, stretch: Stretch) -> Tensor:
        """[rows, meters] in standard deviations of the noise."""
        values = self._values()
        unmetered = self.offtakes.terminals
        varied = {name: value for name, value in values.items() if name.startswith("corrector")}
        varied["codes"] = stretch.codes
        if len(unmetered):
            setpoints = torch.from_numpy(stretch.window.setpoints)
            factors = torch.ones(setpoints.shape[-2:], dtype=torch.float64)
            factors[unmetered, FLOW] = values["shares"] / self.replayed_shares
            scaled = setpoints.nan_to_num() * factors
            varied["setpoints"] = scaled.masked_fill(setpoints.isnan(), torch.nan)
        window = replace(stretch.window, log_factors=values["log_factors"], varied=varied)
        states = self.net(window)[0]
        simulated = states[:, self.meters.index.to_numpy()[stretch.meters.numpy()]]
        simulated = simulated[np.maximum(stretch.places - 1, 0)]
        residuals = stretch.readings - values["offsets"][stretch.meters] - simulated
        return _without_drift(residuals, stretch.drift, stretch.lag) * stretch.per_noise

    def on_train_epoch_start(self) -> None:
        replays = self.replays(self.net, self.calibration())
        self.replayed_shares = self._values()["shares"].detach()
        self.stretches = [self._weighed(replay) for replay in replays]
        with torch.no_grad():
            self.centre += self.reach * self.move
            self.move.zero_()
            self.reach.fill_(1.0)
        # Gradients of random sums of the misfit estimate the diagonal of the Hessian.
        felt = torch.ones_like(self.centre)
        offsets = self._deviations()["offsets"].detach()
        felt.split(self.sizes)[list(_PRIORS).index("offsets")].copy_(
            2 / (self._tightness**-2 + offsets**2)
        )
        for name, (sharpness, weight) in _HEAVY_TAILS.items():
            deviation = self._deviations()[name].detach()
            curvature = 2 * weight / (sharpness**-2 + deviation**2)
            felt.split(self.sizes)[list(_PRIORS).index(name)].copy_(curvature)
        felt += sum(on_cores(self._felt_in, self._probes()))
        self.reach = felt.rsqrt()
        self.trainer.optimizers[0].state.clear()

    def _probes(self) -> list[tuple[Stretch, Tensor]]:
        """Drawn before the threads start, so that their order does not change the result."""
        return [
            (stretch, torch.randn(_PROBES, *stretch.readings.shape, dtype=torch.float64))
            for stretch in self.stretches
        ]

    def _felt_in(self, probed: tuple[Stretch, Tensor]) -> Tensor:
        stretch, probes = probed
        misfit = self._misfit(stretch) * stretch.weight.sqrt()
        gradients = [torch.autograd.grad(misfit, self.move, probe, True)[0] for probe in probes]
        return torch.stack(gradients).square().mean(dim=0)

    def _weighed(self, replay: Replay) -> Stretch:
        used = np.isin(replay.meters, self.meters.index)
        residuals, seconds = replay.residuals[:, used].copy(), replay.seconds
        residuals[seconds < seconds[0] + min(_WARM_UP_S, (seconds[-1] - seconds[0]) / 6)] = np.nan
        step_s = float(np.median(np.diff(seconds)))
        lag = min(max(round(_DRIFT_LAG_S / step_s), 1), len(seconds) - 1)
        # At first the residual is mostly the error that the fit is about to remove.
        drift = np.clip(_autocorrelation(residuals, lag), 0, 0.9) * (
            self.current_epoch >= _LOOSE_EPOCHS
        )
        drift[drift < 0.3] = 0.0
        fresh = _without_drift(torch.tensor(residuals), torch.tensor(drift), lag).numpy()
        noise = 1.4826 * pd.DataFrame(np.abs(fresh)).median().to_numpy()
        if self.current_epoch < _LOOSE_EPOCHS:
            # Otherwise a meter that the file is far from would pass for a noisy one.
            most = np.where(replay.is_pressure[used], *_MOST_MISFIT)
            noise = np.minimum(noise, np.maximum(most, 2 * scatter(residuals)))
        noise = np.hypot(noise, np.where(replay.is_pressure[used], *_MODEL_ERROR))
        repeated = np.clip(_autocorrelation(fresh, 1), 0, 1)
        window = replay.window
        return Stretch(
            window,
            subdivided(seconds)[1],
            self.net.prepare(window)[1].codes.detach(),
            torch.tensor(self.meters.index.get_indexer(replay.meters[used])),
            torch.tensor(np.nan_to_num((replay.readings + replay.offsets)[:, used])),
            torch.tensor(np.nan_to_num(np.isfinite(fresh) / (noise * replay.sizes[used]))),
            torch.tensor(np.maximum((1 - repeated) / (1 + repeated), step_s / _WARM_UP_S)),
            torch.tensor(drift),
            lag,
        )

    def prior_cost(self) -> Tensor:
        """The negative logarithm of the parameters' prior."""
        deviations = self._deviations()
        # Most meters are sound and most of a file is right, but a few of each are far off.
        cost = ((self._tightness * deviations.pop("offsets")) ** 2).log1p().sum()
        for name, (sharpness, weight) in _HEAVY_TAILS.items():
            cost = cost + weight * ((sharpness * deviations.pop(name)) ** 2).log1p().sum()
        return cost + sum((part**2).sum() / 2 for part in deviations.values())

    def _evaluate(self) -> Tensor:
        """The negative log posterior, whose gradient is left in `move`."""
        total = self.prior_cost()
        (prior_gradient,) = torch.autograd.grad(total, self.move)
        self.move.grad = prior_gradient
        try:
            scored = on_cores(self._loss_and_gradient, self.stretches)
        except SolveError:
            return total.detach() + 1e12
        self.move.grad = prior_gradient + sum(gradient for _, gradient in scored)
        return total.detach() + sum(loss for loss, _ in scored)

    def _loss_and_gradient(self, stretch: Stretch) -> tuple[Tensor, Tensor]:
        surprise = (self._misfit(stretch) ** 2 / _STUDENT_DEGREES).log1p()
        loss = (_STUDENT_DEGREES + 1) / 2 * (surprise * stretch.weight).sum()
        return loss.detach(), torch.autograd.grad(loss, self.move)[0]

    def training_step(self, _: Any) -> None:
        self.trainer.optimizers[0].step(self._evaluate)  # type: ignore[arg-type]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.LBFGS(
            [self.move],
            max_iter=ITERATIONS_PER_BATCH,
            tolerance_change=1e-4,
            line_search_fn="strong_wolfe",
        )


def _without_drift(residuals: Tensor, drift: Tensor, lag: int) -> Tensor:
    earlier = torch.cat([torch.full_like(residuals[:lag], 0.0), residuals[:-lag]])
    return residuals - torch.where(drift > 0, drift * earlier, 0.0)


def _autocorrelation(residuals: np.ndarray, lag: int) -> np.ndarray:
    table = pd.DataFrame(residuals)
    centred = table - table.mean()
    return np.nan_to_num(((centred * centred.shift(lag)).mean() / (centred**2).mean()).to_numpy())

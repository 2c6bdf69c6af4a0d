"""What the transport model weighs: the carried value, and what it may have missed.

Signals and sizes are in MJ/m3, and features have no unit. Arrays are [nodes, leads, n].
"""

from typing import NamedTuple

import numpy as np

from gaszoo.models.calorific.carrier import Flows, simulate_flows
from gaszoo.models.calorific.inputs import Inputs
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

SIGNALS, SIZES, FEATURES = 11, 19, 39
_VALUE, _ENTERED_H, _OLDER, _UNSEEN, _VARIABILITY, _OUTLOOKS, _SHARES = (
    0,
    1,
    2,
    3,
    4,
    slice(5, 8),
    slice(8, None),
)
_REPLAY_H, _RECENT_H = 72, 48
_MOST_SHARES = 32
_TRUST = np.array([1.0, 0.1])
_STRETCHES = np.linspace(-0.24, 0.24, 25)


class Evidence(NamedTuple):
    carried: np.ndarray  # [nodes, leads]
    signals: np.ndarray
    sizes: np.ndarray
    features: np.ndarray


class Carried(NamedTuple):
    flows: Flows
    values: np.ndarray  # [rows, nodes, tracers]
    volumes: np.ndarray
    sources: np.ndarray  # those with a share of their own

    @property
    def calorific(self) -> np.ndarray:
        return self.values[..., _VALUE]

    @property
    def entered_h(self) -> np.ndarray:
        """When the gas left its sources, on average."""
        return self.values[..., _ENTERED_H]

    @property
    def older(self) -> np.ndarray:
        """The share that entered before the history."""
        return self.values[..., _OLDER]

    @property
    def shares(self) -> np.ndarray:
        return self.values[..., _SHARES]


def carry_inputs(
    network: Network, inputs: Inputs, basis: np.ndarray, volumes: np.ndarray, whole: bool = False
) -> Carried:
    """Replays three days, or all of the history if gas is under way for longer or if `whole`."""
    layout, step_h = layout_of(network), inputs.step_s / 3600
    first = 0 if whole else max(inputs.seen - round(_REPLAY_H / step_h), 0)
    flows = simulate_flows(network, inputs, first, basis)
    supplied = flows.states[:, layout.terminal_flow][:, layout.sources].sum(axis=0)
    sources = np.arange(len(supplied)) if whole else np.sort(np.argsort(-supplied)[:_MOST_SHARES])
    carried = _carried(flows, inputs, volumes, sources)
    now = inputs.seen - 1 - first
    taking = flows.states[now, layout.terminal_flow][layout.users] < -1e-6
    yesterday = carried.older[
        max(now - round(24 / step_h), 0), layout.terminals[layout.users][taking]
    ]
    if first and (yesterday > 0.2).any():
        return carry_inputs(network, inputs, basis, volumes, whole=True)
    stretch = _best_stretch(carried, inputs)
    return _carried(flows, inputs, volumes * (1 + stretch), sources) if stretch else carried


def carried_again(carried: Carried, inputs: Inputs) -> Carried:
    """Along the same flows, with other qualities at the sources."""
    return _carried(carried.flows, inputs, carried.volumes, carried.sources)


def _carried(flows: Flows, inputs: Inputs, volumes: np.ndarray, sources: np.ndarray) -> Carried:
    sent = _tracers(inputs, sources)[flows.first :]
    older = sent[0].copy()
    older[:, _OLDER] = 1.0
    return Carried(flows, flows.carry(sent, volumes, older), volumes, sources)


def _tracers(inputs: Inputs, sources: np.ndarray) -> np.ndarray:
    sent, seen, step_h = inputs.sent, inputs.seen, inputs.step_s / 3600
    hours = inputs.commands.seconds[:, None] / 3600
    tracers = np.zeros((*sent.shape, _SHARES.start + len(sources)))
    tracers[..., _VALUE], tracers[..., _ENTERED_H] = sent, hours
    tracers[:, sources, _SHARES.start + np.arange(len(sources))] = 1.0
    unseen_h = hours + inputs.sent_age_s / 3600
    unseen = (unseen_h > 0) & ~(inputs.sent_given & (hours >= 0))
    past = sent[:seen]
    last = sent[seen - 1]
    hour = min(round(1 / step_h), seen - 1)
    hourly = np.abs(past[hour:] - past[: seen - hour]).mean(axis=0)
    ahead_h = np.maximum(unseen_h, 0)
    tracers[..., _UNSEEN] = unseen
    tracers[..., _VARIABILITY] = unseen * np.minimum(hourly * ahead_h**0.7, 1.2 * past.std(axis=0))
    expected = np.vstack([past, inputs.sent_outlook.ahead])
    outlooks = (
        past.mean(axis=0) - last,
        (last - past[-1 - hour]) * -np.expm1(-ahead_h / 2),
        expected - last,
    )
    tracers[..., _OUTLOOKS] = np.stack([unseen * outlook for outlook in outlooks], axis=-1)
    return tracers


def _best_stretch(carried: Carried, inputs: Inputs) -> float:
    """The share by which all transit times look too short, if the chromatographs leave no doubt."""
    first, hours = carried.flows.first, inputs.commands.seconds[carried.flows.first :] / 3600
    readings, squares = inputs.readings[first:], np.zeros(len(_STRETCHES))
    usable = ~np.isnan(readings) & (carried.older[: len(readings)] < 0.05)
    usable[hours[: len(readings)] < -_RECENT_H] = False
    meters = np.flatnonzero(usable.sum(axis=0) >= 8)
    for node in meters[:: len(meters) // 8 + 1]:
        rows = np.flatnonzero(usable[:, node])
        age_h = hours[rows] - carried.values[rows, node, _ENTERED_H]
        shifted = np.interp(
            hours[rows] - _STRETCHES[:, None] * age_h, hours, carried.calorific[:, node]
        )
        squares += (readings[rows, node] - shifted).var(axis=1)
    best = squares.argmin()
    return float(_STRETCHES[best]) if squares[best] < 0.7 * squares[len(squares) // 2] else 0.0


def gather_evidence(carried: Carried, inputs: Inputs, nodes: np.ndarray) -> Evidence:
    step_h, seen = inputs.step_s / 3600, inputs.seen - carried.flows.first
    start, day = max(seen - round(_RECENT_H / step_h), 0), round(24 / step_h)
    misfit = np.full(carried.calorific[start:].shape, np.nan)
    misfit[: seen - start] = inputs.readings[start - seen :] - carried.calorific[start:seen]
    past, leads = misfit[: seen - start, nodes], len(misfit) - seen + start
    read = ~np.isnan(past)
    travelling, by_source = (
        np.zeros((leads, len(nodes), len(_TRUST))),
        np.zeros(len(carried.sources)),
    )
    if not np.isnan(misfit).all():
        travelling = carried.flows.since(start).carry_misfit(misfit, _TRUST, carried.volumes)[
            -leads:, nodes
        ]
        by_source = _misfit_by_source(
            misfit, carried.shares[start:], inputs.sent_known[carried.sources], step_h
        )

    past, age_h = np.nan_to_num(past), step_h * np.arange(len(past))[::-1, None]

    def recent(values: np.ndarray, memory_h: float) -> np.ndarray:
        weights = read * np.exp(-age_h / memory_h)
        return (weights * values).sum(axis=0) / (weights.sum(axis=0) + 1e-12)

    def likeness(lag: int) -> np.ndarray:
        return (past[lag:] * past[: max(len(past) - lag, 0)]).sum(axis=0) / (
            (past**2).sum(axis=0) + 1e-12
        )

    ahead, now = carried.values[seen:, nodes], carried.values[seen - 1, nodes]
    value, shares = ahead[..., _VALUE], ahead[..., _SHARES]
    day_before = len(past) - day + np.arange(leads) % day
    signals = _stacked(
        *np.moveaxis(ahead[..., _OUTLOOKS], -1, 0),
        *np.moveaxis(travelling, -1, 0),
        *(recent(past, memory_h) for memory_h in (0.3, 3.0, 24.0)),
        past[np.maximum(day_before, 0)] * (day_before >= 0)[:, None],
        shares @ by_source,
        now[:, _VALUE] - value,
    )
    sent, noise = (
        inputs.sent[inputs.seen - 1, carried.sources],
        inputs.sent_outlook.noise[carried.sources],
    )
    contrast = np.sqrt((shares * (sent - (shares @ sent)[..., None]) ** 2).sum(axis=-1).clip(0))
    swing = inputs.sent[: inputs.seen, carried.sources].std(axis=0)
    others = _stacked(
        np.sqrt(recent(past**2, 24.0)),
        np.sqrt(recent(np.diff(past, axis=0, prepend=past[:1]) ** 2, 24.0)),
        ahead[..., _VARIABILITY],
        ahead[..., _OLDER] * (shares @ swing + 0.02),
        0.2 * contrast,
        0.2 * shares @ noise,
        0.3 * shares @ ~inputs.sent_known[carried.sources],
        0.1 * shares @ swing + 1e-4,
    )
    sizes = np.concatenate([np.abs(signals), others], axis=-1)
    total = np.sqrt((sizes**2).sum(axis=-1, keepdims=True))
    facts = _stacked(
        np.log(np.minimum(step_h * np.arange(1, leads + 1), 24))[:, None] - 1.5,
        ahead[..., _UNSEEN],
        ahead[..., _OLDER],
        np.minimum(recent(age_h + 1, 1e3), 1) * read[-max(day // 8, 1) :].any(axis=0),
        np.array(inputs.guessed_flow),
        likeness(max(day // 24, 1)),
        likeness(day),
        np.log1p(step_h * np.arange(1, leads + 1)[:, None] - ahead[..., _ENTERED_H] + 0.5).clip(0)
        / 2,
        np.log(total[..., 0]) / 3 + 1,
    )
    features = np.concatenate(
        [3 * signals / total, np.log(sizes / total + 0.01) / 2 + 1, facts], axis=-1
    )
    return Evidence(
        value.T, *(part.swapaxes(0, 1).astype(np.float32) for part in (signals, sizes, features))
    )


def _stacked(*parts: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def _misfit_by_source(
    misfit: np.ndarray, shares: np.ndarray, known: np.ndarray, step_h: float
) -> np.ndarray:
    """How wrong each source has lately been, judged from all chromatographs together."""
    rows, nodes = np.nonzero(~np.isnan(misfit))
    weighted = shares[rows, nodes] * np.exp((rows - rows.max()) * step_h / 6)[:, None]
    prior = np.diag(np.where(known, 1.0, 0.01))
    return np.linalg.solve(
        weighted.T @ shares[rows, nodes] + prior, weighted.T @ misfit[rows, nodes]
    )

"""What no meter has seen: the friction and the offtakes that the readings leave open.

A Gaussian prior on every pipe's friction and every user's flow is conditioned on the meters,
through the linearised network. So a branch behind the last meter keeps its whole prior.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gaszoo.engine.linearised import Linearised
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

MOST_READINGS = 480
_MOST_CASES = 160
_MOST_CASE_VALUES = 500_000
_FEWEST_CASES = 32
# Standard deviations. Of the logarithm of friction: what all pipes share, and what each adds.
# The meters choose among the latter, and none is so small that an unseen pipe would be trusted.
_SHARED_FRICTION = 0.25
_OWN_FRICTIONS = np.array([0.07, 0.11, 0.16, 0.24, 0.35])
_OWN_FRICTION_ODDS = np.array([1.0, 2.0, 2.0, 1.0, 0.2])
# A few pipes are far off, and the seen ones may hold none of those.
_UNSEEN_ARE_WORSE = 1.1
# A linear answer is not followed further than this.
_LARGEST_STEP = 1.0
# Of a user's flow: its meter's bias, or with no meter its level, and how it wanders about that.
_METER_BIAS = 0.005
_UNMETERED_LEVEL = 0.5
_UNMETERED_WANDER = 0.15
# With no reading for longer than this, what is taken walks off by this share in each such time.
_WATCHED_S = 6 * 3600.0
_UNWATCHED_DRIFT = 0.01


class Sighting(NamedTuple):
    """How some meters stood against the model at one state."""

    state: np.ndarray  # [S]
    setpoints: np.ndarray
    span_s: float  # how long the model had run by itself
    meters: np.ndarray  # slots
    misfit: np.ndarray  # the readings less the state
    noise: np.ndarray  # the standard deviation of that
    unsettled: float = 0.0  # what a wrong start still adds to that, as a share of all friction


class Unseen:
    """Cases that span what may be wrong with a model.

    Args:
        network: What the model is of.
        friction: Per pipe, the model's over the file's.
        is_unmetered: Per terminal, whether its flow is estimated.
        sightings: All that the meters have shown.
    """

    def __init__(
        self,
        network: Network,
        friction: np.ndarray,
        is_unmetered: np.ndarray,
        sightings: Sequence[Sighting],
    ) -> None:
        self._network = network
        self._factors = friction
        log_friction = np.log(friction)
        layout = layout_of(network)
        self._pipes = len(layout.pipes)
        self._is_unmetered = is_unmetered
        is_user = layout.terminal_sign < 0
        flow_prior = np.where(is_unmetered, _UNMETERED_LEVEL, _METER_BIAS * is_user)
        felt, misfit = self._felt(sightings)
        # The prior is about the file, so what the model has changed counts as seen.
        misfit += felt[:, : self._pipes] @ log_friction
        by_own, by_flow = np.split(felt, [self._pipes], axis=1)
        by_others = np.column_stack([by_own.sum(axis=1) * _SHARED_FRICTION, by_flow * flow_prior])
        own_friction = _likely_own_friction(by_own, by_others, misfit)

        mean, cases = _conditioned(
            np.hstack([by_own * own_friction, by_others]), misfit, layout.states
        )
        own, shared, flows = np.split(
            np.column_stack([mean, cases]), [self._pipes, self._pipes + 1]
        )
        # The first case is the most likely error, and the others are the spread about it.
        self._friction = own * own_friction + shared * _SHARED_FRICTION
        self._friction[:, 0] -= log_friction
        self._flow_share = flows * flow_prior[:, None]
        signs = np.random.default_rng(1).choice([-1.0, 1.0], (len(is_user), cases.shape[1]))
        wander = _UNMETERED_WANDER * is_unmetered[:, None] * signs / np.sqrt(cases.shape[1])
        self._later_flow_share = self._flow_share * is_unmetered[:, None]
        self._later_flow_share[:, 1:] += wander

    @property
    def friction_errors(self) -> np.ndarray:
        """[pipes, cases] of log(true over modelled): the likeliest, then a root of its spread."""
        return self._friction

    @property
    def likely_friction(self) -> np.ndarray:
        """Per pipe, over the file's."""
        return self._factors * np.exp(self._friction[:, 0].clip(-_LARGEST_STEP, _LARGEST_STEP))

    def _felt(self, sightings: Sequence[Sighting]) -> tuple[np.ndarray, np.ndarray]:
        """[readings, pipes and terminals] and [readings], in units of each reading's noise."""
        layout = layout_of(self._network)
        felt = [np.empty((0, self._pipes + len(layout.terminals)))]
        misfits = [np.empty(0)]
        for seen in sightings:
            linear = Linearised(
                self._network, self._factors, seen.state, seen.setpoints, seen.span_s
            )
            by_cause = linear.sensitivities(seen.meters)
            noise = np.hypot(seen.noise, seen.unsettled * by_cause[:, : self._pipes].sum(axis=1))
            by_cause /= noise[:, None]
            by_cause[:, self._pipes :] *= seen.state[layout.terminal_flow]
            felt.append(by_cause)
            misfits.append(seen.misfit / noise)
        return np.vstack(felt), np.concatenate(misfits)

    def errors(
        self, seconds: np.ndarray, states: np.ndarray, setpoints: np.ndarray, before_s: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per row of a forecast, how far above it the truth [S] likely is, and the variance.

        Args:
            seconds: Of the rows. The first is the last reading.
            states: [rows, S] as the model solved them.
            setpoints: [rows, actuators, channels].
            before_s: How long the model had run by itself at the first row.
        """
        layout = layout_of(self._network)
        bar: np.ndarray | float = 0.0
        # A flow meter's bias is in the history, and not in the demand that is planned.
        flow_share = self._flow_share
        friction = np.pad(self._friction, ((0, 0), (0, 1)))
        drifts = _UNWATCHED_DRIFT * np.sqrt((seconds / _WATCHED_S - 1).clip(min=0))
        spans_s = np.r_[before_s, np.diff(seconds)].clip(min=1.0)
        for row, state in enumerate(states):
            shares = np.column_stack([flow_share, drifts[row] * (layout.terminal_sign < 0)])
            causes = np.vstack([friction, shares * state[layout.terminal_flow, None]])
            linear = Linearised(self._network, self._factors, state, setpoints[row], spans_s[row])
            changes = linear.changes(causes, bar)
            bar = changes[layout.pressure]
            flow_share = self._later_flow_share
            yield changes[:, 0].copy(), np.einsum("sc,sc->s", changes[:, 1:], changes[:, 1:])


def _likely_own_friction(by_own: np.ndarray, by_others: np.ndarray, misfit: np.ndarray) -> float:
    """How much pipes differ from each other, judged by those whose pressure drop is seen."""
    own = by_own @ by_own.T
    others = by_others @ by_others.T + np.eye(len(misfit))
    log_odds = np.log(_OWN_FRICTION_ODDS)
    for number, spread in enumerate(_OWN_FRICTIONS if len(misfit) else ()):
        factor = cho_factor(spread**2 * own + others)
        log_odds[number] -= (
            misfit @ cho_solve(factor, misfit) / 2 + np.log(np.diag(factor[0])).sum()
        )
    odds = np.exp(log_odds - log_odds.max())
    return _UNSEEN_ARE_WORSE * float(np.sqrt(odds @ _OWN_FRICTIONS**2 / odds.sum()))


def _conditioned(
    felt: np.ndarray, misfit: np.ndarray, states: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of standard normal causes given the misfit, and a root of their covariance."""
    causes = felt.shape[1]
    count = int(np.clip(_MOST_CASE_VALUES // states, _FEWEST_CASES, _MOST_CASES))
    cases = np.eye(causes)
    if causes > count:
        cases = np.random.default_rng(0).choice([-1.0, 1.0], (causes, count)) / np.sqrt(count)
    strengths, directions = np.linalg.eigh(felt @ felt.T)
    roots = np.sqrt(1 + strengths.clip(min=0))
    turned = directions.T @ felt
    mean = turned.T @ (directions.T @ misfit / roots**2)
    return mean, cases - turned.T @ (turned @ cases / (roots * (1 + roots))[:, None])

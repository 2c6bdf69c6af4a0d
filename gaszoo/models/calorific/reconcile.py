"""Noisy chromatographs, reconciled with each other.

Every reading downstream is another look at what the sources sent some hours before. Together
they tell a source's quality far better than its own noisy meter does.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.sparse import csr_array, diags_array, vstack

from gaszoo.models.calorific.evidence import Carried, carried_again
from gaszoo.models.calorific.inputs import Inputs

_WINDOW_H = 96.0
_MOST_KNOTS = 400
_FEWEST_READINGS = 24
_MEMORY_H = 20.0
_PASSES = 3
# In MJ/m3: the noise that the model copes with by itself, a source's assumed swing, a meter's
# likely offset, what transport gets wrong of one reading, and a source that has no analysis.
_NOISY = 0.05
_ASSUMED_SWING = 0.2
_OFFSET = 0.05
_TRANSPORT_ERROR = 0.05
_UNKNOWN_QUALITY = 2.0
# As how many independent readings the assumed swing counts.
_ASSUMED_READINGS = 2.0
_LONGEST_MEAN_ROWS = 48


class Reconciled(NamedTuple):
    inputs: Inputs
    carried: Carried
    doubt: np.ndarray  # [future's rows, nodes] MJ/m3: what the noise leaves unknown


def reconciled(inputs: Inputs, carried: Carried) -> Reconciled:
    """Without the noise of the sources' and the nodes' analyses. Quiet ones stay as they are."""
    sent_read = inputs.sent_read[:, carried.sources]
    sent_noise = _white_noise(sent_read)
    node_noise = _white_noise(inputs.readings)
    if node_noise.any():
        # A source that has no analysis is known from these meters alone.
        sent_noise[~inputs.sent_known[carried.sources]] = _UNKNOWN_QUALITY
    doubt = np.zeros((len(inputs.sent) - inputs.seen, inputs.readings.shape[1]))
    if sent_noise.any():
        inputs, doubt = _with_sources_pooled(inputs, carried, sent_noise, node_noise)
        carried = carried_again(carried, inputs)
    if node_noise.any():
        inputs = _with_readings_smoothed(inputs, carried, node_noise)
    return Reconciled(inputs, carried, doubt)


def _white_noise(values: np.ndarray) -> np.ndarray:
    """Per column, or 0 if it is slight. Noise makes each step undo half of the one before."""
    noise = np.zeros(values.shape[1])
    for column in np.flatnonzero((~np.isnan(values)).sum(axis=0) >= _FEWEST_READINGS):
        steps = np.diff(values[~np.isnan(values[:, column]), column])
        undone = -np.mean(steps[1:] * steps[:-1])
        # A few jumps that come back are real, and leave most steps small.
        scatter = 1.05 * np.median(np.abs(steps))
        if undone > 0.25 * np.mean(steps**2) and min(undone, scatter**2) > _NOISY**2:
            noise[column] = np.sqrt(undone)
    return noise


def _with_sources_pooled(
    inputs: Inputs, carried: Carried, sent_noise: np.ndarray, node_noise: np.ndarray
) -> tuple[Inputs, np.ndarray]:
    """The most probable course of each noisy source, which is a Gaussian process at knots."""
    hours = inputs.commands.seconds / 3600
    seen = inputs.seen
    noisy = np.flatnonzero(sent_noise)
    sources = carried.sources[noisy]
    span_h = min(_WINDOW_H, -hours[carried.flows.first])
    knots_h = np.linspace(-span_h, 0, int(np.clip(_MOST_KNOTS / len(noisy), 2, span_h + 2)))
    precision, pull = _evidence(inputs, carried, noisy, knots_h, sent_noise, node_noise)

    read = inputs.sent_read[:, sources]
    usual = np.where(np.isnan(read), inputs.sent[:seen, sources], read).mean(axis=0)
    usual_variance = sent_noise[noisy] ** 2 / (~np.isnan(read)).sum(axis=0).clip(min=1)
    before = np.array([np.interp(knots_h, hours, inputs.sent[:, source]) for source in sources])
    off_usual = (before - usual[:, None]).ravel()
    kinship = np.exp(-np.abs(knots_h[:, None] - knots_h) / _MEMORY_H)
    swing = np.full(len(noisy), _ASSUMED_SWING**2)
    for _ in range(_PASSES):
        priors = np.linalg.inv(swing[:, None, None] * kinship + usual_variance[:, None, None])
        prior = block_diag(*priors)
        covariance = np.linalg.inv(precision + prior)
        change = covariance @ (pull - prior @ off_usual)
        # Each swing is its course's size over the number of values that the readings decide.
        course = off_usual + change
        size = swing * (course * (prior @ course)).reshape(len(noisy), -1).sum(axis=1)
        decided = (covariance * precision).sum(axis=1).reshape(len(noisy), -1).sum(axis=1)
        swing = (size + _ASSUMED_READINGS * _ASSUMED_SWING**2) / (decided + _ASSUMED_READINGS)

    sent = inputs.sent.copy()
    ahead = inputs.sent_outlook.ahead.copy()
    kept = np.exp(-hours[seen:] / _MEMORY_H)
    variances = np.diag(covariance).reshape(len(noisy), -1)
    entered_h = carried.entered_h[seen - len(hours) :]
    variance = np.zeros(entered_h.shape)
    for number, (source, moves) in enumerate(
        zip(sources, change.reshape(before.shape), strict=True)
    ):
        sent[:seen, source] += np.interp(hours[:seen], knots_h, moves, left=0.0)
        ahead[:, source] = usual[number] + kept * (sent[seen - 1, source] - usual[number])
        unknown = np.interp(entered_h, knots_h, variances[number])
        unknown -= swing[number] * np.expm1(-2 * entered_h.clip(min=0) / _MEMORY_H)
        if inputs.sent_given[source]:
            unknown *= entered_h <= 0
        else:
            sent[seen:, source] = sent[seen - 1, source]
        variance += carried.shares[seen - len(hours) :, :, noisy[number]] ** 2 * unknown
    noise = inputs.sent_outlook.noise.copy()
    noise[sources] = 0.0
    outlook = inputs.sent_outlook._replace(past=sent[:seen], ahead=ahead, noise=noise)
    return inputs._replace(sent=sent, sent_outlook=outlook), np.sqrt(variance)


def _evidence(
    inputs: Inputs,
    carried: Carried,
    noisy: np.ndarray,
    knots_h: np.ndarray,
    sent_noise: np.ndarray,
    node_noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of all readings, for a change of each noisy source at each knot."""
    first = carried.flows.first
    past = slice(inputs.seen - first)
    misfit = inputs.readings[first:] - carried.calorific[past]
    entered_h = carried.entered_h[past]
    is_usable = ~np.isnan(misfit) & (carried.older[past] < 0.05) & (entered_h >= knots_h[0])
    rows, nodes = np.nonzero(is_usable)
    by_nodes = _at_knots(entered_h[rows, nodes], carried.shares[rows, nodes][:, noisy], knots_h)
    variance = node_noise**2 + _TRANSPORT_ERROR**2

    hours = inputs.commands.seconds[: inputs.seen] / 3600
    sources = carried.sources[noisy]
    own_misfit = (inputs.sent_read - inputs.sent[: inputs.seen])[:, sources]
    own_rows, own = np.nonzero(~np.isnan(own_misfit) & (hours >= knots_h[0])[:, None])
    by_own = _at_knots(hours[own_rows], np.eye(len(noisy))[own], knots_h)

    felt = vstack([by_nodes, by_own], format="csr")
    weights = 1 / np.r_[variance[nodes], sent_noise[noisy][own] ** 2]
    misfits = np.r_[misfit[rows, nodes], own_misfit[own_rows, own]]
    precision = (felt.T @ diags_array(weights) @ felt).toarray()
    pull = felt.T @ (weights * misfits)
    # A node's meter may have an offset, so the sum of its readings counts for less.
    summing = csr_array(
        (np.ones(len(nodes)), (nodes, np.arange(len(nodes)))), (len(variance), len(nodes))
    )
    discount = _OFFSET**2 / (variance + summing.sum(axis=1) * _OFFSET**2) / variance
    sums = summing @ by_nodes
    precision -= (sums.T @ diags_array(discount) @ sums).toarray()
    pull -= sums.T @ (discount * (summing @ misfit[rows, nodes]))
    return precision, pull


def _at_knots(hours: np.ndarray, shares: np.ndarray, knots_h: np.ndarray) -> csr_array:
    """[readings, sources times knots]: each reading's `shares`, between the knots about it."""
    place = np.interp(hours, knots_h, np.arange(len(knots_h)))
    before = np.minimum(place.astype(int), len(knots_h) - 2)
    readings, sources = np.nonzero(shares > 1e-3)
    later = (place - before)[readings]
    values = shares[readings, sources] * np.stack([1 - later, later])
    columns = sources * len(knots_h) + before[readings] + np.arange(2)[:, None]
    cells = np.tile(readings, 2), columns.ravel()
    return csr_array((values.ravel(), cells), (len(hours), shares.shape[1] * len(knots_h)))


def _with_readings_smoothed(inputs: Inputs, carried: Carried, noise: np.ndarray) -> Inputs:
    """A noisy reading becomes the carried value, plus as much of its misfit as clearly lasts."""
    first = carried.flows.first
    readings = inputs.readings.copy()
    for node in np.flatnonzero(noise):
        rows = np.flatnonzero(~np.isnan(readings[first:, node]))
        expected = carried.calorific[rows, node]
        misfit = readings[first + rows, node] - expected
        lasting = np.zeros(len(rows))
        if len(rows) > 2:
            by_chance = 3 * noise[node] ** 2 / np.sqrt(len(rows))
            variance = max(np.mean(misfit[1:] * misfit[:-1]) - by_chance, 1e-12)
            width = int(np.clip(2 * noise[node] ** 2 / variance, 1, _LONGEST_MEAN_ROWS))
            mean = pd.Series(misfit).rolling(width, min_periods=1).mean().to_numpy()
            lasting = mean * variance / (variance + noise[node] ** 2 / width)
        readings[first + rows, node] = expected + lasting
    return inputs._replace(readings=readings)

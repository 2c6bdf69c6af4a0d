"""How small a leak a network's meters would show, and where they would show none."""

import numpy as np

from gaszoo.errors import InputError
from gaszoo.estimation.alarms import BEYOND_DOUBT
from gaszoo.estimation.belief import LEAST_LEAK
from gaszoo.estimation.changes import FEWEST_ROWS, Changes
from gaszoo.estimation.evidence import Evidence
from gaszoo.estimation.faults import Form
from gaszoo.estimation.scales import throughput_kg_s
from gaszoo.estimation.suspects import Suspects
from gaszoo.estimation.trials import batches_of

# Beyond the threshold by this many standard deviations, nine leaks in ten are found.
_SURELY = 1.3
# Where no leak of this share of the throughput would show, the meters are blind.
_BLIND = 0.5


def detectable_leaks_kg_s(evidence: Evidence, within_s: float) -> np.ndarray:
    """Per node, of a leak that began this long before the record's end."""
    onset = min(int(np.searchsorted(evidence.seconds, -within_s - 1e-3)), len(evidence.seconds) - 2)
    if onset < FEWEST_ROWS:
        raise InputError(f"this needs {FEWEST_ROWS} rows before the last {within_s / 3600:g} h")
    changes = Changes(evidence)
    if not changes.is_usable:
        return np.full(len(evidence.network.node), np.inf)
    changes = changes.like(evidence.residuals)
    suspects = Suspects(evidence, onset)
    since_s = evidence.epoch_s + evidence.seconds[onset]
    leaks = [one._replace(since_s=since_s) for one in suspects.faults if one.form is Form.LEAK]
    shown = [
        np.linalg.norm(changes.features(evidence.effects(some).readings), axis=1)
        for some in batches_of(evidence, leaks)
    ]
    sizes_kg_s = (BEYOND_DOUBT + _SURELY) * leaks[0].size / (np.concatenate(shown) + 1e-12)
    throughput = throughput_kg_s(evidence)
    by_site = np.full(suspects.sites.max() + 1, np.inf)
    by_site[suspects.sites[[leak.slot for leak in leaks]]] = np.where(
        sizes_kg_s < _BLIND * throughput, np.maximum(sizes_kg_s, LEAST_LEAK * throughput), np.inf
    )
    return by_site[suspects.sites]

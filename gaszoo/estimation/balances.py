"""Sites whose every flow is known. Gas that goes missing there owes nothing to friction."""

import numpy as np
from scipy.sparse import diags_array

from gaszoo.elements.kind import FLOW
from gaszoo.estimation.evidence import Evidence
from gaszoo.intake.consistency import site_balances
from gaszoo.network.layout import layout_of


class Balances:
    """Each site's imbalance as one more meter, relative to a size of 1 kg/s."""

    def __init__(self, evidence: Evidence) -> None:
        layout = layout_of(evidence.network)
        is_known = np.zeros(layout.states, bool)
        is_known[evidence.meters[evidence.is_witness]] = True
        self.count = 0
        if not is_known[layout.inflow.start : layout.outflow.stop].any():
            return
        signs, sizes = site_balances(evidence.network, (~is_known[layout.device_flow]).tobytes())
        commanded = evidence.commands.setpoints[:, : len(layout.terminals), FLOW]
        is_known[layout.terminal_flow] |= ~np.isnan(commanded).any(axis=0)
        is_known[layout.fuel] = True
        is_closed = sizes @ ~is_known[layout.inflow.start :] == 0
        self.count = int(is_closed.sum())

        self._flows = np.flatnonzero(~evidence.is_pressure & evidence.is_witness)
        columns = evidence.meters[self._flows] - layout.inflow.start
        self._terms = signs[is_closed][:, columns] @ diags_array(evidence.sizes[self._flows])

    def joined(self, changes: np.ndarray) -> np.ndarray:
        """Changes [..., meters], and then what they do to each balance."""
        if not self.count:
            return changes
        flows = changes[..., self._flows].reshape(-1, len(self._flows))
        imbalances = (self._terms @ flows.T).T.reshape(*changes.shape[:-1], self.count)
        return np.concatenate([changes, imbalances], axis=-1)

    def errors(self, of_meters: np.ndarray) -> np.ndarray:
        """Per balance, from independent errors of the meters."""
        if not self.count:
            return np.empty(0)
        return np.sqrt(self._terms.power(2) @ of_meters[self._flows] ** 2) + 1e-9

"""The trade's usual leak alarm: a balance corrected for line pack, with a sequential test.

It is given every advantage that clean weeks offer. Line pack's weights on the pressure meters
and the flow meters' biases are fitted, the residual is whitened, and the threshold is set just
above anything that the clean weeks reach. It is muted for 2 h after a logged switch.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LAGS = 4
DESIGN_SHARE = 0.01  # the leak that the test is most powerful against, of the throughput
MARGIN = 1.25  # of the threshold over the clean weeks' highest score
LEAST_THRESHOLD = np.log(1e6)  # by Wald; a lower one raised false alarms in development
MUTED_ROWS = 5  # after a logged switch
MOST_DEVIATIONS = 4  # so that a lone spike raises no alarm


class Balance:
    def __init__(self, clean):
        features, imbalance = self._terms(clean)
        self.correction = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 3, 11)))
        residual = imbalance - cross_val_predict(self.correction, features, imbalance, cv=7)
        self.correction.fit(features, imbalance)
        self.memory = LinearRegression().fit(self._lagged(residual), residual)
        self.spread = self._innovations(residual).std()
        design = DESIGN_SHARE * clean.filter(like=".demand_").sum(axis=1).mean()
        self.shift = min(design * (1 - self.memory.coef_.sum()) / self.spread, MOST_DEVIATIONS)
        self.threshold = max(MARGIN * self._scores(residual).max(), LEAST_THRESHOLD)

    def findings(self, record):
        """At most one leak, with no place."""
        features, imbalance = self._terms(record)
        residual = imbalance - self.correction.predict(features)
        switches = record.filter(regex=r"\.(?:open|running)$").diff().abs().sum(axis=1)
        residual[switches.rolling(MUTED_ROWS, min_periods=1).sum().to_numpy()[1:] > 0] = 0
        scores = self._scores(residual)
        columns = ["kind", "element", "since", "noticed", "size"]
        if scores.max() < self.threshold:
            return pd.DataFrame(columns=columns)
        noticed = np.argmax(scores >= self.threshold)
        began = np.flatnonzero(np.r_[True, scores[:noticed] == 0])[-1]
        times = record.index[1:]
        found = ["leak", "", times[began], times[noticed], residual[began:].mean()]
        return pd.DataFrame([found], columns=columns)

    @staticmethod
    def _terms(record):
        """Per step: what explains a sound imbalance, and the gas that came in and did not leave."""
        record = record.interpolate().bfill()
        supply = record.filter(regex=r"\.(?:injection|supply)_").sum(axis=1)
        demand = record.filter(like=".demand_")
        imbalance = (supply - demand.sum(axis=1)).rolling(2).mean()
        packing = record.filter(like="pressure_").diff()
        swing = demand.sum(axis=1).diff()
        # Flows are sampled and not averaged, so they also answer to the step before.
        changes = pd.concat([packing, swing], axis=1)
        earlier = changes.shift().fillna(0)
        features = pd.concat([changes, earlier, demand.rolling(2).mean()], axis=1)
        return features.to_numpy()[1:], imbalance.to_numpy()[1:]

    @staticmethod
    def _lagged(residual):
        padded = np.r_[np.zeros(LAGS), residual]
        return np.column_stack([padded[lag : lag + len(residual)] for lag in range(LAGS)])

    def _innovations(self, residual):
        return residual - self.memory.predict(self._lagged(residual))

    def _scores(self, residual):
        """The log ratio of the chances of a leak and of none, restarted whenever none leads."""
        deviations = self._innovations(residual) / self.spread
        deviations = deviations.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        total = np.cumsum(self.shift * (deviations - self.shift / 2))
        return total - np.minimum.accumulate(np.minimum(total, 0))

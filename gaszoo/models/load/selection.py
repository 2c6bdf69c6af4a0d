"""The daily-load paper's cascade feature selection (section 2.2)."""

import numpy as np

from gaszoo.models.load.features import LEVELS

_VOTERS = ((2, 0.1), (3, 0.08), (4, 0.06), (3, 0.15), (5, 0.05))  # depth, learning rate


def select_features(
    features: np.ndarray, names: tuple[str, ...], last: np.ndarray, load: np.ndarray
) -> tuple[str, ...]:
    """Level by level, boosted trees vote on that level's features, given all kept so far.

    A feature gets a vote when it gains more than a shuffled copy of itself. Each level is judged
    on what yesterday's load, `last`, leaves unexplained.
    """
    from xgboost import XGBRegressor

    rng, kept = np.random.default_rng(0), list[int]()
    for level in LEVELS:
        candidates = [i for i, name in enumerate(names) if name.startswith(level)]
        votes = np.zeros(len(candidates))
        for seed, (depth, rate) in enumerate(_VOTERS if candidates else ()):
            shuffled = rng.permuted(features[:, candidates], axis=0)
            trees = XGBRegressor(
                n_estimators=60,
                max_depth=depth,
                learning_rate=rate,
                subsample=0.7,
                random_state=seed,
                n_jobs=1,
                importance_type="total_gain",
            )
            inputs = np.column_stack([features[:, candidates], shuffled, features[:, kept], last])
            gains = trees.fit(inputs, load - last).feature_importances_
            votes += gains[: len(candidates)] > 1.5 * gains[len(candidates) : 2 * len(candidates)]
        kept += [i for i, count in zip(candidates, votes, strict=True) if 2 * count > len(_VOTERS)]
    return tuple(names[i] for i in kept)

"""The inventory of storage sites in a replay, kept to what their meters say."""

import numpy as np

# The median of this many readings is proof against one spike.
_READINGS = 3


def first_inventory_kg(readings_kg: np.ndarray, stated_kg: np.ndarray) -> np.ndarray:
    """Per site, from the first of its readings [rows, sites], or else as the network states it."""
    found = stated_kg.copy()
    for site, readings in enumerate(readings_kg.T):
        if len(first := readings[~np.isnan(readings)][:_READINGS]):
            found[site] = np.median(first)
    return found


def unexplained_kg(readings_kg: np.ndarray, simulated_kg: np.ndarray) -> np.ndarray:
    """Per site, how much more its last readings say than the run does. Both are [rows, sites]."""
    found = np.zeros(readings_kg.shape[1])
    for site, gaps in enumerate((readings_kg - simulated_kg).T):
        if len(last := gaps[~np.isnan(gaps)][-_READINGS:]):
            found[site] = np.median(last)
    return found

"""The columns that a simulation adds for each compressor with a map."""

import numpy as np
import pandas as pd

from gaszoo.engine.carried.inlets import Inlets
from gaszoo.engine.duty import duties_in
from gaszoo.intake.air import air_in
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network


def duty_table(
    network: Network, commands: Commands, states: np.ndarray, times: pd.Index, inlets: Inlets
) -> pd.DataFrame:
    """All are 0 at an idle station. So is the margin to surge where only pistons run."""
    layout = layout_of(network)
    ids = layout.device_ids[layout.compressors]
    has_map = np.isin(ids, list(network.stations.by_id))
    found = duties_in(network, states, air_in(network, commands.setpoints), inlets.density_factor)
    columns = {
        "shaft_power_mw": found.shaft_power_mw,
        "speed_rpm": np.nan_to_num(found.speed_rpm),
        "recycle_kg_s": np.nan_to_num(found.recycle_kg_s),
        "surge_margin": np.nan_to_num(found.surge_margin, posinf=0.0),
        "load_share": found.load,
    }
    names = [f"{station}.{quantity}" for quantity in columns for station in ids[has_map]]
    return pd.DataFrame(np.hstack([part[:, has_map] for part in columns.values()]), times, names)

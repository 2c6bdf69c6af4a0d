"""Each user's volume and energy per gas day, and how much of them had to be estimated."""

import numpy as np
import pandas as pd

from gaszoo.intake.columns import bind, slots_of
from gaszoo.intake.gaps import substituted, unread_share
from gaszoo.intake.header import column_names
from gaszoo.intake.quality import CALORIFIC, calorific_scale, quality_columns
from gaszoo.models.calorific.evidence import Carried
from gaszoo.models.calorific.inputs import Inputs
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import tracers_of, volume_m3_kg
from gaszoo.tables import units

# What a flow adds up to, where its unit does not start with that.
_AMOUNT_OF = {"kw": "kwh", "mw": "mwh", "gw": "gwh", "mmscfd": "mmscf"}
_AMOUNTS = units.AMOUNT | {
    "mmscf": units.FLOW["mmscfd"]._replace(scale=units.FLOW["mmscfd"].scale * 86400)
}


def volume_flow_m3_s(network: Network, carried: Carried, shares: np.ndarray) -> np.ndarray:
    """[rows, users] in standard cubic metres, from the sources' `shares` of each user's gas."""
    layout = layout_of(network)
    seen = slice(len(shares))
    taken_kg_s = -carried.flows.states[seen, layout.terminal_flow][:, layout.users]
    # A kilogram's volume follows from the sources' shares, since those are by volume.
    m3_s = taken_kg_s / (shares / carried.flows.volume_m3_kg[seen, None]).sum(axis=-1)
    # Agree with the tables' own conversion of sm3, which a constant compressibility makes ideal.
    gas = network.gas
    own_m3_kg = volume_m3_kg(gas, tracers_of(gas, gas.fractions))
    return m3_s / (gas.reference_density_kg_m3("sm3") * own_m3_kg)


def _billed_quality(
    network: Network, inputs: Inputs, carried: Carried
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, users]: the calorific value, and the share of it that rests on no sound analysis."""
    layout = layout_of(network)
    users = layout.terminals[layout.users]
    seconds = inputs.commands.seconds[: inputs.seen]
    is_read = ~np.isnan(inputs.analyses.values)
    estimated = unread_share(is_read[:, users], inputs.history_s, seconds)

    # Without a chromatograph of its own, a user's value is as sound as its sources' were.
    sources = layout.terminals[layout.sources]
    unread = np.zeros_like(inputs.sent)
    unread[: inputs.seen] = unread_share(is_read[:, sources], inputs.history_s, seconds)
    is_tracked = ~np.isin(users, list(inputs.analyses.columns))
    estimated[:, is_tracked] = 0.0
    if unread.any() and is_tracked.any():
        arrived = carried.flows.carry(unread[..., None], carried.volumes)
        estimated[:, is_tracked] = arrived[: inputs.seen, users[is_tracked], 0]

    calorific = carried.calorific[: inputs.seen, users]
    misfits = inputs.readings[:, users] - calorific
    for user in np.flatnonzero(~np.isnan(misfits).all(axis=0)):
        calorific[:, user] += substituted(misfits[:, user], seconds)
    return calorific, estimated


def per_gas_day(
    network: Network,
    inputs: Inputs,
    carried: Carried,
    m3_s: np.ndarray,
    days: pd.DatetimeIndex,
    ids: pd.Index,
) -> pd.DataFrame:
    """A row per gas day and user. `days` has the gas day of each step between two rows."""
    layout = layout_of(network)

    def summed(rates: np.ndarray) -> pd.Series:
        per_step = (rates[1:] + rates[:-1]) / 2 * inputs.step_s
        return pd.DataFrame(per_step, days, ids).groupby("gas_day").sum().stack()

    calorific, estimated_quality = _billed_quality(network, inputs, carried)
    volume_sm3 = summed(m3_s)
    energy_mj = summed(m3_s * calorific)
    older = carried.older[: inputs.seen][:, layout.terminals[layout.users]]
    hours = summed(np.full_like(m3_s, 1 / 3600))
    table = {
        "hours": hours,
        "volume_sm3": volume_sm3,
        "energy_mwh": energy_mj / 3600,
        "calorific_value_mj_m3": energy_mj / volume_sm3,
        "older_gas_share": summed(m3_s * older) / volume_sm3,
    }
    parts = {
        "estimated_share": np.maximum(inputs.estimated_flow, estimated_quality),
        "flow_estimated_share": inputs.estimated_flow,
        "quality_estimated_share": estimated_quality,
    }
    # A day on which nothing flowed goes by its hours.
    weights = np.abs(m3_s) + 1e-12
    shares = {
        name: (summed(weights * part) / summed(weights)).round(6) for name, part in parts.items()
    }
    return pd.DataFrame(table | shares)


def in_users_units(network: Network, history: pd.DataFrame, days: pd.DataFrame) -> pd.DataFrame:
    """Put volume, energy and calorific value in the history's units before those in ours."""
    gas = network.gas
    names = column_names(history)
    binding = bind(network, names)
    meaning = slots_of(network).meaning
    flows = zip(binding.slot.tolist(), binding.unit, strict=True)
    amounts = [
        _AMOUNT_OF.get(unit, unit.split("_")[0])
        for slot, unit in flows
        if meaning[slot][1] in ("demand", "delivered")
    ]
    calorific_unit = quality_columns(network, names).unit
    if calorific_unit.startswith("kwh"):
        amounts.append("kwh")
    theirs = {}
    for name in dict.fromkeys(amounts):
        unit = _AMOUNTS[name]
        if unit.basis == "mj":
            theirs[f"energy_{name}"] = days["energy_mwh"] * 3600 / unit.scale
        elif unit.basis is not None:
            per_sm3 = gas.reference_density_kg_m3("sm3") / gas.scale(unit)
            theirs[f"volume_{name}"] = days["volume_sm3"] * per_sm3
    per_unit = calorific_scale(network, calorific_unit)
    theirs[f"{CALORIFIC}_{calorific_unit}"] = days[f"{CALORIFIC}_mj_m3"] / per_unit
    added = {name: column for name, column in theirs.items() if name not in days}
    return days.assign(**added)[["hours", *added, *days.columns[1:]]]

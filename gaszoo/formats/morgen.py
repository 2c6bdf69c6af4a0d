"""morgen's networks (.net) and scenarios (.ini)."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import spsolve

from gaszoo.errors import InputError, located
from gaszoo.files import read_text
from gaszoo.formats.draft import Draft, Imported
from gaszoo.network.gas import GAS_CONSTANT_J_MOL_K, Gas

_KINDS = {"P": "pipe", "S": "short_pipe", "C": "compressor", "V": "valve"}


def read_morgen(path: Path, scenario: Path | None) -> Imported:
    """A node with one link is a source if the link leaves it, and a user if it arrives."""
    draft, rises = Draft(), []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            with located(f"line {number}"):
                rises.append(_add_link(draft, [cell.strip() for cell in line.split(",")]))
    leaving, arriving = (Counter(link[end] for link in draft.links) for end in ("from", "to"))
    names = sorted(leaving | arriving, key=lambda name: (len(name), name))
    for name, height_m in zip(names, _heights_m(draft, names, np.array(rises)), strict=True):
        kind = {(1, 0): "source", (0, 1): "user"}.get((leaving[name], arriving[name]), "junction")
        draft.node(name, kind=kind, elevation_m=height_m)
    if scenario is None:
        return draft.finish(Gas())
    with located(scenario):
        return _with_scenario(draft, scenario)


def _add_link(draft: Draft, cells: list[str]) -> float:
    if cells[0].upper() not in _KINDS or len(cells) < 3:
        raise InputError(
            f"cannot model '{','.join(cells)[:40]}'; a link is P, S, C or V with its two nodes"
        )
    kind, sizes, rise_m = _KINDS[cells[0].upper()], {}, 0.0
    if kind == "pipe":
        try:
            length_m, diameter_m, rise_m, roughness_m = map(float, cells[3:7])
        except ValueError:
            raise InputError("a pipe needs a length, a diameter, a rise and a roughness") from None
        sizes = {"length_m": length_m, "diameter_m": diameter_m, "roughness_m": roughness_m}
    draft.link(f"{kind}{len(draft.links) + 1}", kind, cells[1], cells[2], **sizes)
    return rise_m


def _heights_m(draft: Draft, names: list[str], rises_m: np.ndarray) -> np.ndarray:
    """The file gives each pipe's rise. Heights fit those as well as its loops allow."""
    if not np.nan_to_num(rises_m).any():
        return np.zeros(len(names))
    number, count = {name: i for i, name in enumerate(names)}, len(draft.links)
    ends = [number[link[end]] for end in ("to", "from") for link in draft.links]
    rise_of = coo_array((np.repeat([1.0, -1.0], count), (np.tile(range(count), 2), ends))).tocsc()
    heights_m = spsolve(
        rise_of.T @ rise_of + 1e-10 * eye_array(len(names), format="csc"),
        rise_of.T @ np.nan_to_num(rises_m),
    )
    if (off_m := np.nanmax(np.abs(rise_of @ heights_m - rises_m))) > 1:
        warnings.warn(
            f"the pipes' rises do not close round the loops; some were changed by {off_m:.0f} m",
            stacklevel=2,
        )
    return heights_m.round(3)


def _with_scenario(draft: Draft, path: Path) -> Imported:
    """morgen's inputs are steps, which become ramps of one second."""
    settings = {}
    for line in read_text(path).splitlines():
        key, is_setting, text = line.partition("=")
        if is_setting and key.strip()[:1] not in "#;" and text.strip():
            settings[key.strip()] = np.array(
                [row.split(";") for row in text.strip().split("|")], float
            )
    starts_s, end_s = settings["ut"].ravel(), settings["tH"].item()
    seconds = np.unique(np.r_[starts_s, starts_s[1:] - 1, end_s])
    seconds = seconds[seconds <= end_s]
    rows = np.searchsorted(starts_s, seconds, side="right") - 1
    elements = [*draft.nodes.values(), *draft.links]
    for key, kind, command in (
        ("up", "source", "set_pressure_bar"),
        ("uq", "user", "demand_kg_s"),
        ("cp", "compressor", "set_outlet_pressure_bar"),
    ):
        names, values = (
            [e["id"] for e in elements if e["kind"] == kind],
            settings.get(key, np.empty((1, 0))),
        )
        values = values.reshape(1, -1) if key == "cp" else values
        if names and values.shape[1] != len(names):
            cause = f"{key} has {values.shape[1]} values a row, for {len(names)} {kind}s"
            warnings.warn(f"{path}: its commands are left out, since {cause}", stacklevel=2)
            draft.commands.clear()
            break
        for name, column in zip(names, values.T, strict=False):
            draft.commands[f"{name}.{command}"] = column[np.minimum(rows, len(column) - 1)]
    molar_mass = 1e3 * GAS_CONSTANT_J_MOL_K / settings["Rs"].item()
    return draft.finish(Gas(settings["T0"].item(), molar_mass), seconds)

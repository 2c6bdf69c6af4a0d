"""Storage sites in the table of nodes. To everything but that table, a site is a source."""

import warnings

import numpy as np
import pandas as pd

from gaszoo.elements.storage import STORAGE_ATTRIBUTES
from gaszoo.errors import InputError, name_some
from gaszoo.network import headers, schema
from gaszoo.network.schema import plain_name

# What the trade calls a site's two rates. At a source, injection is what it gives.
_TRADE_WORDS = {"withdrawal": "supply", "injection": "intake"}


def with_our_storage_names(nodes: pd.DataFrame) -> pd.DataFrame:
    """The table with its sites' `max_withdrawal` and `max_injection` in our columns."""
    kinds = [cells for name, cells in nodes.items() if plain_name(name) == "kind"]
    if not kinds:
        return nodes
    is_site = kinds[0].isin([kind for kind in kinds[0].unique() if plain_name(kind) == "storage"])
    if not is_site.any():
        return _with_storage_as_notes(nodes)
    nodes = nodes.copy()
    for name in list(nodes):
        words = plain_name(name).split("_")
        ours = "_".join(_TRADE_WORDS.get(word, word) for word in words if word != "rate")
        meaning = headers.meaning_of(ours, schema.NODES)
        if (
            meaning
            and meaning.attribute.unit == "kg_s"
            and not _TRADE_WORDS.keys().isdisjoint(words)
        ):
            # Spelt apart from any column of the same meaning, which it is then merged with.
            nodes[f"{ours}_per"] = nodes[name].where(is_site)
            nodes[name] = nodes[name].mask(is_site)
            if (nodes[name].isna() | (nodes[name] == "")).all():
                del nodes[name]
    return nodes


def _with_storage_as_notes(nodes: pd.DataFrame) -> pd.DataFrame:
    """Without a site, a column such as `working_gas_gwh` can only describe a plain source."""
    words = {
        attribute.quantity.removeprefix("max_").split("_")[0] for attribute in STORAGE_ATTRIBUTES
    }
    noted = {}
    for name, cells in nodes.items():
        header = plain_name(name)
        if not any(word in header for word in words) or headers.is_note(header):
            continue
        meaning = headers.meaning_of(header, schema.NODES)
        is_ours = meaning is not None and meaning.attribute in STORAGE_ATTRIBUTES
        if is_ours and (cells.notna() & (cells != "")).any():
            noted[name] = f"{header}_note"
    if noted:
        message = f"kept only as a note, since no node has the kind storage: {name_some(noted)}"
        warnings.warn(message, stacklevel=3)
    return nodes.rename(columns=noted)


def sites_as_sources(columns: dict[str, np.ndarray]) -> None:
    """Check the conformed columns' sites, and change their kind in place."""
    is_site = columns["kind"] == "storage"
    held_kg = columns["inventory_kg"]
    for is_wrong, cause in (
        (
            ~(columns["working_gas_kg"] > 0) | np.isinf(columns["working_gas_kg"]),
            "needs a working_gas_kg above 0",
        ),
        (np.isnan(held_kg), "needs an inventory_kg, which is the working gas that it holds"),
        (held_kg > columns["working_gas_kg"], "holds no more inventory than its working gas"),
    ):
        if (is_wrong & is_site).any():
            raise InputError(f"{name_some(columns['id'][is_wrong & is_site])}: a storage {cause}")
    columns["kind"][is_site] = "source"

"""Storage sites in the table of nodes. To everything but that table, a site is a source."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.network import headers, schema
from gaszoo.network.schema import plain_name

# What the trade calls a site's two rates. At a source, injection is what it gives.
_TRADE_WORDS = {"withdrawal": "supply", "injection": "intake"}


def with_our_rate_names(nodes: pd.DataFrame) -> pd.DataFrame:
    """The table with its sites' `max_withdrawal` and `max_injection` in our columns."""
    kinds = [cells for name, cells in nodes.items() if plain_name(name) == "kind"]
    is_site = kinds[0].map(plain_name) == "storage" if kinds else np.zeros(0, bool)
    if not is_site.any():
        return nodes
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

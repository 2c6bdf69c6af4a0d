"""The columns of the node and link tables, gathered from the kinds of element."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from gaszoo.elements.catalogue import LINK_KINDS, NODE_KINDS
from gaszoo.elements.kind import Attribute, Kind


class Schema(NamedTuple):
    """One table: its columns of text, the kinds of its rows, and its columns of numbers."""

    labels: tuple[str, ...]
    kinds: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    acts_on: dict[str, tuple[str, ...]]  # by column, the kinds that list it


def _schema(labels: tuple[str, ...], kinds: Sequence[Kind]) -> Schema:
    attributes = {attribute.column: attribute for kind in kinds for attribute in kind.attributes}
    acts_on = {
        column: tuple(kind.name for kind in kinds if attribute in kind.attributes)
        for column, attribute in attributes.items()
    }
    return Schema(labels, tuple(kind.name for kind in kinds), tuple(attributes.values()), acts_on)


NODES = _schema(("id", "kind"), NODE_KINDS)
LINKS = _schema(("id", "kind", "from", "to"), LINK_KINDS)


def plain_name(text: object) -> str:
    """Lower case with underscores, so that "Length (km)" is `length_km`."""
    plain = unicodedata.normalize("NFKC", str(text)).lower().replace("°", "")
    return re.sub(r"[\s()\[\]/-]+", "_", re.sub(r"bar ?\(([ag])\)", r"bar\1", plain)).strip("_")

"""The assignments of plain values and tables in a MATLAB file. Nothing in it is run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gaszoo.errors import InputError

_BLOCK_COMMENT = re.compile(r"^[ \t]*%\{[ \t]*$.*?(?:^[ \t]*%\}[ \t]*$|\Z)", re.M | re.S)
_CONTINUATION = r"\.\.\..*\n"
_TOKEN = re.compile(
    rf"""{_CONTINUATION}|%.*|'(?:[^'\n]|'')*'|"[^"\n]*"|[\[\]{{}};=\n]|[^\s\[\]{{}};=,%]+"""
)
_COLUMN_NAMES = "%column_names%"


class Table(NamedTuple):
    """`columns` are those of the `%column_names%` line above it, if there is one."""

    columns: list[str]
    rows: list[list[str]]


def assignments(text: str) -> tuple[dict[str, str], dict[str, Table]]:
    """The single values and the tables, by the last part of their name."""
    values: dict[str, str] = {}
    tables: dict[str, Table] = {}
    columns: list[str] = []
    previous = ""
    tokens = _tokens(text)
    for token in tokens:
        if token.startswith(_COLUMN_NAMES):
            columns = token.removeprefix(_COLUMN_NAMES).replace(",", " ").split()
        elif "." in token and "(" in token:
            raise InputError(f"'{token}' is code, and only plain values and tables are read")
        elif token == "=" and "." in previous:
            name = previous.rpartition(".")[2]
            value = next(tokens, "")
            if value in ("[", "{"):
                tables[name] = Table(columns, _rows(tokens, name))
            else:
                values[name] = value.strip("'\"")
            columns = []
        previous = token
    return values, tables


def _tokens(text: str) -> Iterator[str]:
    for match in _TOKEN.finditer(_BLOCK_COMMENT.sub("", text.replace("\r\n", "\n"))):
        token = match.group()
        if token.startswith(_COLUMN_NAMES) or not token.startswith(("%", "...")):
            yield token


def _rows(tokens: Iterator[str], name: str) -> list[list[str]]:
    rows: list[list[str]] = [[]]
    for token in tokens:
        if token in ("]", "}"):
            return [row for row in rows if row]
        if token == "=":
            break
        if token in (";", "\n"):
            rows.append([])
        elif not token.startswith("%"):
            rows[-1].append(token.strip("'\""))
    raise InputError(f"its table {name} is not closed, so the file may be cut short")

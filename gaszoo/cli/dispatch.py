"""`gaszoo optimize`: its own options, and their values as `optimize` takes them."""

from argparse import ArgumentParser, Namespace
from typing import Any

from gaszoo.errors import InputError

_PER_ELEMENT = {
    "max_ramp_bar_h": "how fast a pressure that is set may change",
    "min_run_h": "the least time from a compressor's start to its stop (2)",
    "min_rest_h": "the least time from its stop to its start (2)",
}
_PLAIN = "minimize", "controls", "keep", "linepack_t", "probability", "interval_h"


def add_options(command: ArgumentParser) -> None:
    group = command.add_argument_group("what to minimise, and what to keep")
    group.add_argument("--minimize", choices=("energy", "fuel", "cost"), help="(energy)")
    group.add_argument("--prices", help="a table of prices per MWh, for --minimize cost")
    group.add_argument(
        "--controls",
        nargs="+",
        help="compressors (the default), regulators, sources, storage or ids",
    )
    group.add_argument("--keep", nargs="+", help="ids that stay as planned")
    group.add_argument("--linepack-t", type=float, help="the least at the end; by default as now")
    for name, meaning in _PER_ELEMENT.items():
        group.add_argument(_flag(name), nargs="+", help=f"{meaning}: NUMBER, or ID=NUMBER ...")
    group.add_argument("--probability", type=float, help="keep each limit with this chance")
    group.add_argument("--interval-h", type=float, help="between chosen set points (0.5)")


def keywords(options: Namespace) -> dict[str, Any]:
    """Those that were given, but for the prices."""
    given = {name: getattr(options, name) for name in _PLAIN}
    given |= {name: _per_element(name, getattr(options, name)) for name in _PER_ELEMENT}
    return {name: value for name, value in given.items() if value is not None}


def _per_element(name: str, words: list[str] | None) -> float | dict[str, float] | None:
    if words is None:
        return None
    try:
        if len(words) == 1 and "=" not in words[0]:
            return float(words[0])
        return {element: float(value) for element, value in (w.rsplit("=", 1) for w in words)}
    except ValueError:
        raise InputError(
            f"{_flag(name)} takes NUMBER or ID=NUMBER, not {' '.join(words)}"
        ) from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")

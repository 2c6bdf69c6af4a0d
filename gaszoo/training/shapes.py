"""Whether what a model.json holds has the types that its module declares."""

from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

from gaszoo.errors import InputError

_NAMES = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}
_NAMES |= {list: "a list", dict: "a mapping", NoneType: "null"}


def check_shape(value: Any, declared: Any, place: str) -> None:
    """Refuse a value that is not the JSON form of a type.

    Args:
        value: As it was read.
        declared: A plain type, a union, a list or a dict. A dataclass, a named tuple or a typed
            dict stands for a mapping of its fields. Anything else passes.
        place: What the message calls the value.
    """
    kind = get_origin(declared) or declared
    parts = get_args(declared)
    if kind in (UnionType, Union):
        _check_any_of(value, parts, place)
    elif is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields"):
        _check_fields(value, kind, place)
    elif kind in _NAMES and not _is_a(value, kind):
        raise _damaged(place, f"is not {_NAMES[kind]}")
    elif kind is list and parts:
        for number, item in enumerate(value):
            check_shape(item, parts[0], f"{place}[{number}]")
    elif kind is dict and parts:
        for key, item in value.items():
            check_shape(item, parts[1], f"{place}.{key}")


def _is_a(value: Any, kind: type) -> bool:
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, {float: (int, float), list: (list, tuple)}.get(kind, kind))


def _check_any_of(value: Any, options: tuple[Any, ...], place: str) -> None:
    refusals = []
    for option in options:
        try:
            return check_shape(value, option, place)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _check_fields(value: Any, kind: Any, place: str) -> None:
    check_shape(value, dict, place)
    # The constructors of the other two kinds refuse a field that is missing.
    for name in sorted(getattr(kind, "__required_keys__", set()) - value.keys()):
        raise _damaged(f"{place}.{name}", "is missing")
    for name, declared in get_type_hints(kind).items():
        if name in value:
            check_shape(value[name], declared, f"{place}.{name}")


def _damaged(place: str, fault: str) -> InputError:
    return InputError(f"model.json is damaged: its {place} {fault}")

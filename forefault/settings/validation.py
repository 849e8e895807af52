"""The base of every group of settings, and the conversion of a plain tree that names the key at fault."""

from __future__ import annotations

import difflib
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from forefault.errors import SettingsError
from forefault.times import Duration

Positive = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class SettingsSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Settings under one key. Checks across fields go in `__post_init__`, and raise ValueError."""


# Turn a plain tree of settings into typed ones, or say which key is wrong.

Tree = dict[str, Any]
T = TypeVar("T")


def merge(base: Tree, over: Tree) -> Tree:
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        merged[key] = merge(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged


def convert(tree: Any, kind: type[T], where: str = "") -> T:
    try:
        return _convert(tree, kind)
    except msgspec.ValidationError as error:
        raise SettingsError(_locate(tree, inspect.type_info(kind), where) or _explain(error, where)) from None


def _convert(tree: Any, kind: type[T]) -> T:
    return msgspec.convert(tree, kind, strict=False, dec_hook=lambda _, value: Duration.parse(value))


def _explain(error: msgspec.ValidationError, where: str) -> str:
    problem, _, inner = str(error).partition(" - at `$")
    key = (where + inner.rstrip("`")).lstrip(".")
    return f"{key}: {problem}." if key else f"{problem}."


def _locate(tree: Any, kind: inspect.Type, where: str) -> str | None:
    """Find the deepest key at fault. msgspec alone names neither the keys of a mapping nor a near miss."""
    found: list[str | None] = []
    if isinstance(kind, inspect.UnionType):
        found = [_locate(tree, option, where) for option in kind.types if tree is not None]
    elif isinstance(kind, inspect.LiteralType) and tree not in kind.values:
        return f"{where}: {tree!r} is not one of {', '.join(map(str, kind.values))}."
    elif isinstance(kind, inspect.DictType) and isinstance(tree, dict):
        found = [_locate(value, kind.value_type, f"{where}.{key}") for key, value in tree.items()]
    elif isinstance(kind, inspect.CollectionType) and isinstance(tree, list):
        found = [_locate(item, kind.item_type, f"{where}[{number}]") for number, item in enumerate(tree)]
    elif isinstance(kind, inspect.StructType) and isinstance(tree, dict):
        return _locate_in_section(tree, kind, where)
    return next(filter(None, found), None)


def _locate_in_section(tree: Tree, kind: inspect.StructType, where: str) -> str | None:
    fields = {field.encode_name: field.type for field in kind.fields if field.name != "origin"}
    for key, value in tree.items():
        path = f"{where}.{key}".lstrip(".")
        if key not in fields:
            nearest = difflib.get_close_matches(str(key), fields, 1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"The keys here are {', '.join(fields)}."
            return f"{path}: unknown setting. {advice}"
        if problem := _locate(value, fields[key], path):
            return problem
    try:
        _convert(tree, kind.cls)
    except msgspec.ValidationError as error:
        return _explain(error, where)
    return None

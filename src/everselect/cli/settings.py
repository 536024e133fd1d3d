"""From the flags that name columns, perhaps by patterns, to the selector's arguments."""

import re
from collections.abc import Callable, Collection
from typing import Any

from everselect.errors import InputError
from everselect.io.names import matching

_LISTS = ("keep", "ignore", "categorical", "verbatim")


def as_arguments(settings: dict[str, Any], names: Collection[str], expand: Callable[..., list[str]]) -> dict[str, Any]:
    """Spell all columns as they are among the `names`, into which `expand` turns patterns. Bundles become `costs`."""
    arguments = {
        name: expand(value) if name in _LISTS else value for name, value in settings.items() if name != "bundles"
    }
    if "ranges" in settings:
        arguments["ranges"] = {name: (low, high) for text, low, high in settings["ranges"] for name in expand([text])}
    priced = [(own, price) for text, price in settings.get("bundles", ()) for own in _bundles(text, expand([text]))]
    for text, price in settings.get("costs", ()):
        # Commas part a bundle's columns, unless a column is named so.
        priced.append((expand([text] if matching(text, names) else text.split(",")), price))
    costs = {columns[0] if len(columns) == 1 else tuple(columns): price for columns, price in priced}
    return arguments | ({"costs": costs} if costs else {})


def _bundles(pattern: str, columns: list[str]) -> list[list[str]]:
    """Group the columns by what the pattern's first `*` stands for, taken as short as it can be."""
    if "*" not in pattern:
        raise InputError(
            f"--bundles needs a pattern whose first * names the bundle, such as '*_*', but got {pattern!r}."
        )
    shape = re.escape(pattern).replace(r"\*", "(.*?)").replace(r"\?", ".")
    bundles: dict[str, list[str]] = {}
    for name in columns:
        found = re.fullmatch(shape, name, re.IGNORECASE | re.DOTALL)
        bundles.setdefault(found[1] if found else name, []).append(name)
    return list(bundles.values())

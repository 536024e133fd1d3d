"""The flags --cost and --bundles, as the selector's `costs`."""

import re
from collections.abc import Callable, Collection
from typing import Any

from everselect.errors import InputError
from everselect.io.names import matching

Expand = Callable[[list[str]], list[str]]


def with_costs(settings: dict[str, Any], names: Collection[str], expand: Expand) -> dict[str, Any]:
    """Return the settings with `costs` in place of both flags. `expand` turns patterns into some of the `names`."""
    priced = [(own, price) for text, price in settings.get("bundles", ()) for own in _bundles(text, expand([text]))]
    for text, price in settings.get("costs", ()):
        # Commas part a bundle's columns, unless a column is named so.
        priced.append((expand([text] if matching(text, names) else text.split(",")), price))
    costs = {columns[0] if len(columns) == 1 else tuple(columns): price for columns, price in priced}
    return {name: value for name, value in settings.items() if name != "bundles"} | ({"costs": costs} if costs else {})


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

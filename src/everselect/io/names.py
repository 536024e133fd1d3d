"""Matching a table's column names to the known ones, and to those that the user gives."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from everselect.errors import InputError
from everselect.wording import listing


def fold(name: str) -> str:
    """Reduce a name to what remains when letter case and stray spaces are disregarded."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def matching(text: str, names: Collection[str], open_to: Collection[str] | None = None) -> list[str]:
    """Return the one column of that name, or else those that it matches with `*` for any letters and `?` for one.

    A pattern takes only the columns that are `open_to` it, if those are given.
    """
    alike = [text] if text in names else [name for name in names if fold(name) == fold(text)]
    if alike or not {"*", "?"}.intersection(text):
        return alike if len(alike) == 1 else []
    pattern = fold(text).replace("[", "[[]")  # Brackets hold units far more often than sets of letters.
    return [name for name in (names if open_to is None else open_to) if fnmatchcase(fold(name), pattern)]


def expanded(patterns: Iterable[str], names: Collection[str], open_to: Collection[str] | None = None) -> list[str]:
    """Return the columns that are `matching` any of the patterns. One that matches none stays, to be refused later."""
    return list(dict.fromkeys(name for text in patterns for name in matching(text, names, open_to) or [text]))


def match_names(file: str, names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """Give each column the spelling that it has in `wanted`. Exact matches are settled first."""
    present, known = set(names), set(wanted)
    found, sought = defaultdict(list), defaultdict(list)
    for name in names:
        if name not in known:
            found[fold(name)].append(name)
    for name in dict.fromkeys(wanted):
        if name not in present:
            sought[fold(name)].append(name)
    spelling = {}
    for key in filter(found.__contains__, sought):
        if len(found[key]) > 1 or len(sought[key]) > 1:
            raise InputError(
                f"{file}: it is ambiguous how {listing(found[key])} in the header matches {listing(sought[key])}. "
                "Spell the names exactly."
            )
        spelling[found[key][0]] = sought[key][0]
    return [spelling.get(name, name) for name in names]


def distinct_names(file: str, names: Sequence[str], needed: Collection[str] | None) -> list[str]:
    """Refuse a repeated name that is needed (all are, given None), and number the other repeats."""
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if name in seen and (needed is None or name in needed):
            raise InputError(
                f"{file}: columns {seen[name] + 1} and {position + 1} are both named {name!r}. "
                "Rename one, or pass --header-line or --no-header if that line is not the header."
            )
        while name in seen:
            name = f"{name}_{position + 1}"
        seen[name] = position
    return list(seen)


def by_position(file: str, names: Sequence[str], aside: Collection[int], orders: Sequence[Sequence[str]]) -> list[str]:
    """Give the columns, apart from those at `aside`, the names of the first of the `orders` that is as wide."""
    free = [position for position in range(len(names)) if position not in aside]
    for order in orders:
        if len(order) == len(free):
            renamed = dict(zip(free, order, strict=True))
            return [renamed.get(position, name) for position, name in enumerate(names)]
    if set(orders[0]) <= set(names):  # Both tables lack a header, so their columns are numbered alike.
        return list(names)
    raise InputError(
        f"{file} has {len(free)} columns to match by position, but must have these {len(orders[0])} in this order: "
        f"{listing(orders[0])}. Remove the others, name them with --label or --id, or add a header with these names."
    )

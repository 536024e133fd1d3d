"""Names for stored rows that a person can type, and that a spreadsheet takes for neither a number nor a date."""

import re
from collections.abc import Collection

import numpy as np

from everselect.geometry.arrays import Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import FIRST_SUMMARY, Rows
from everselect.knowledge.schema import code

_LETTERS = "abcdefghjkmnpqrstuvwxyz"


def addresses(kb: KnowledgeBase, rows: Rows) -> list[str]:
    """Return names such as `p3r127-kx`: period 3, position 127.

    The last letters depend on the batch, so a slip of the finger, or a name from a period that was undone since, is
    not taken for another row. A row without a position is told by its priority.
    """
    names = []
    for period, position, priority in zip(
        *(a.tolist() for a in (rows.periods, rows.positions, rows.priorities)), strict=True
    ):
        name = f"p{period}r{position}" if position >= 0 else f"p{period}s{int(priority * 2**40):x}"
        first, second = divmod(int(code(f"{name} {kb.records[period].digest}")), len(_LETTERS))
        names.append(f"{name}-{_LETTERS[first % len(_LETTERS)]}{_LETTERS[second]}")
    return names


def has_address(kb: KnowledgeBase, rows: Rows, names: Collection[str]) -> Mask:
    """Mark the rows that have one of these names. Only those with a fitting position are spelled out."""
    positions = [-1, *(int(found[1]) for name in names if (found := re.match(r"p\d+r(\d+)-", name)))]
    marked = np.isin(rows.positions, positions) & bool(names)
    marked[marked] = [name in names for name in addresses(kb, rows.take(marked))]
    return marked


def row_index(kb: KnowledgeBase) -> dict[str, int]:
    """Map each address and each of the user's ids to its place in `kb.stored`.

    An id means its latest row, also when a spreadsheet has dropped its leading zeros.
    """
    rows = kb.stored_keys
    index = {name: place for place, name in enumerate(addresses(kb, rows)) if rows.positions[place] > FIRST_SUMMARY}
    ids = {rows.ids[place]: place for place in rows.periods.argsort(kind="stable").tolist() if rows.ids[place]}
    return {id.lstrip("0") or "0": place for id, place in ids.items() if id.isdecimal()} | index | ids


def find_row(index: dict[str, int], key: str) -> int | None:
    return index.get(key, index.get(key.strip().lower()))

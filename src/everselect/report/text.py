"""How users' names, values and counts are spelled in a page or a plot."""

from __future__ import annotations

import re
from collections.abc import Sequence

from everselect.knowledge.reasons import Cell
from everselect.wording import abridged, visible

_NAME_OR_NUMBER = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|-?\d+(?:\.\d+)?(?:e[-+]\d+)?""")


def shortened(name: object, most: int) -> str:
    return abridged(visible(name), most)


def without_values(warning: str) -> str:
    """Blank the readings that a warning about a column cites, and keep the names that it quotes."""
    return _NAME_OR_NUMBER.sub(lambda found: found[1] or "…", warning) if warning.startswith("Column ") else warning


def percent(share: float) -> str:
    """Keep a small share from reading as none."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}" if 0 < share < 0.1 or 0.994 < share < 1 else f"{share:.0%}"


def spelled(cells: Sequence[Cell]) -> list[str]:
    """Write a column's values with four significant digits, or as many more as it takes to tell them apart."""
    for digits in range(4, 18):
        texts = ["missing" if c is None else c if isinstance(c, str) else _number(c, digits) for c in cells]
        if len(set(texts)) >= len(set(cells)):
            break
    return texts


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"

"""How users' names, values and counts are spelled in a page or a plot."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from everselect.knowledge.reasons import Cell

_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_NAME_OR_NUMBER = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|-?\d+(?:\.\d+)?(?:e[-+]\d+)?""")


def visible(name: object) -> str:
    """Spell out the characters that XML forbids, that cannot be seen, or that turn the text around them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter.encode("unicode_escape").decode() if _is_hidden(letter) else letter for letter in text)


def _is_hidden(letter: str) -> bool:
    category, direction = unicodedata.category(letter), unicodedata.bidirectional(letter)
    return category in ("Cc", "Cs", "Cn", "Zl", "Zp") or direction in _DIRECTION_CONTROLS


def shortened(name: object, most: int) -> str:
    """Cut the middle out of a long name, since names that start alike tend to differ at the end."""
    text = visible(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - most // 2 - 1) :]}"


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

"""How users' names, values and counts are spelled in a page or a plot."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from everselect.knowledge.reasons import Cell
from everselect.knowledge.records import PeriodRecord
from everselect.wording import abridged, visible

_NAME_OR_NUMBER = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|-?\d+(?:\.\d+)?(?:e[-+]\d+)?""")


def shortened(name: object, most: int) -> str:
    return abridged(visible(name), most)


def warnings_of(record: PeriodRecord, kb_path: str | None, rows: bool) -> list[str]:
    """Word a period's warnings for the page's reader."""
    findings = [finding for finding in record.findings if not finding.news]
    if not rows:
        findings = [replace(f, message=without_values(f.message)) if f.kind == "sensor" else f for f in findings]
    return [finding.worded(kb_path, record.source) for finding in findings]


def without_values(message: str) -> str:
    """Blank the readings that a message cites, and keep the names that it quotes."""
    return _NAME_OR_NUMBER.sub(lambda found: found[1] or "…", message)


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

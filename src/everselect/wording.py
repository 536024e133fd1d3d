"""Counts and lists, as messages and pages spell them."""

from collections.abc import Iterable


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def named(names: Iterable[object], most: int | None = 20) -> str:
    """Join the first names, and count the rest."""
    texts = [str(name) for name in names]
    shown = texts[:most]
    return ", ".join(shown) + (f" and {len(texts) - len(shown):,} more" if len(texts) > len(shown) else "")

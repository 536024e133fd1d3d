"""Names, counts and lists, as messages and pages spell them."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_MOST_QUOTED_LETTERS = 100
_FLAGGED = "keep ignore categorical verbatim accept sample_size max_features min_class_size group row_id add partial"
_FLAGGED += " min_rows site max_cost"
_FLAGGED += " alarm_rate min_confidence max_new_classes"
_ARGUMENT = re.compile(rf"`({_FLAGGED.replace(' ', '|')})`|\b(max_features|max_cost)=(?=\d)")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def percent(share: float) -> str:
    """Spell a share to a tenth of a percent, but never a part as none or as all."""
    text = f"{share:.1%}"
    return "<0.1%" if share > 1e-9 and text == "0.0%" else ">99.9%" if share < 1 - 1e-9 and text == "100.0%" else text


def reading(value: float, digits: int = 4) -> str:
    """Spell a measurement with so many significant digits, or all its whole ones: 42,960 and not 4.296e+04."""
    if value and not 1e-6 <= abs(value) < 1e15:  # NaN too
        return f"{value:.{digits}g}"
    rounded = Decimal(f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value + 0.0:.{digits}g}")
    return f"{rounded:,f}" if abs(rounded) >= 10_000 else f"{rounded:f}"


def sureness(confidence: float) -> str:
    """Spell the chance that a group is new as a grade. On other data the number is too rough for a percentage."""
    return f"{'high' if confidence >= 0.6 else 'medium' if confidence >= 0.3 else 'low'} confidence"


def in_sd(size: float) -> str:
    """Spell a distance in standard deviations. Between constant values it has no bound."""
    return f"{size:.1f} sd" if size < 99.95 else ">99 sd"


def spelled(cells: Sequence[float | str | None]) -> list[str]:
    """Write a column's values with four significant digits, or as many more as it takes to show how they differ."""
    numbers = sorted({cell for cell in cells if cell is not None and not isinstance(cell, str)})
    for digits in range(4, 18):
        shown = [float(f"{number:.{digits}g}") for number in numbers]
        width, shown_width = (own[-1] - own[0] if own else 0 for own in (numbers, shown))
        if len(set(shown)) == len(numbers) and not abs(shown_width - width) > 0.05 * width:
            break
    return ["empty" if c is None else c if isinstance(c, str) else reading(c, digits) for c in cells]


def gain(share: float) -> str:
    """Spell what a column added, in points."""
    return f"{100 * share:+.1f}" if abs(share) >= 0.0005 else "0.0"


def named(names: Iterable[object], most: int | None = 20) -> str:
    """Join the first names, and count the rest."""
    texts = [str(name) for name in names]
    shown = texts[:most]
    return ", ".join(shown) + (f" and {len(texts) - len(shown):,} more" if len(texts) > len(shown) else "")


def listing(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message. `repr` also makes control characters harmless."""
    return named((repr(abridged(n, _MOST_QUOTED_LETTERS) if isinstance(n, str) else n) for n in names), most)


def abridged(text: str, most: int) -> str:
    """Cut the middle out of a long text, since names that start alike tend to differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most - most // 2 - 1) :]}"


def visible(name: object) -> str:
    """Spell out the characters that a terminal acts on, that XML forbids, or that turn the text around them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(letter.encode("unicode_escape").decode() if _is_hidden(letter) else letter for letter in text)


def in_flags(message: str) -> str:
    """Reword a message of the library, which names Python's arguments, with the command's flags."""
    message = _ARGUMENT.sub(lambda found: f"--{found[1] or found[2] + ' '}".replace("_", "-"), message)
    return (
        message.replace("`ranges`", "--range")
        .replace("`costs`", "--cost")
        .replace("`retire` it", "retire it with 'everselect retire'")
    )


def shell_word(text: str) -> str:
    """Quote an argument, so that it can be pasted into a shell."""
    if visible(text) == text and "\xa0" not in text:
        return shlex.quote(text)
    # These characters would not survive copying from a page, so the shell is given their bytes.
    encoded = text.encode(errors="surrogatepass")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in encoded) + "'"


def _is_hidden(letter: str) -> bool:
    category, direction = unicodedata.category(letter), unicodedata.bidirectional(letter)
    return category in ("Cc", "Cs", "Cn", "Zl", "Zp") or direction in _DIRECTION_CONTROLS

"""How users' names and values are spelled in a page or a plot."""

import ast
import re
import unicodedata

from markupsafe import Markup, escape

from everselect.wording import abridged, in_flags, visible

_QUOTED = re.compile(r"""((?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?!\w))""")
_RIGHT_TO_LEFT = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff"
_RIGHT_TO_LEFT_RUN = re.compile(rf"[{_RIGHT_TO_LEFT}](?:[{_RIGHT_TO_LEFT}\d\u200c _-]*[{_RIGHT_TO_LEFT}\d])?")


def width_of(text: str) -> float:
    """Estimate generously how many ems a bold text takes, since the reader's browser chooses the font."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if letter.isascii():
        return 1.05 if letter in "MWmw@%" else 0.4 if letter in " ijl.,:;'!|" else 0.8 if letter.isupper() else 0.65
    if unicodedata.combining(letter):
        return 0
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.05 if letter.isalpha() else 1.3
    return 1.05 if letter.isupper() or not letter.isalpha() else 0.8


def fitted(name: object, ems: float) -> str:
    """Abridge a name until it is no wider than this."""
    text = visible(name)
    shorter = (abridged(text, most) for most in range(min(max(len(text), 3), int(3 * ems)), 2, -1))
    return next(candidate for candidate in shorter if width_of(candidate) <= ems)


def isolated(text: object) -> Markup:
    """Escape a line that has names in it, and keep those that run from right to left from reordering the rest."""
    return Markup(_RIGHT_TO_LEFT_RUN.sub(r"<bdi>\g<0></bdi>", str(escape(visible(text)))))


def command_line(command: str) -> Markup:
    """Set a command so that no line ends inside a flag: on paper, "--" and "accept" would be typed as two words."""
    line = str(isolated(command))
    return Markup(re.sub(r"(?<= )--[a-z-]{1,20}(?= |$)", r'<span class="es-flag">\g<0></span>', line))


def prose(message: str, flags: bool = False) -> Markup:
    """Set a message of the library: names without Python's escapes, and arguments as code, or else as flags."""
    parts = []
    for place, part in enumerate(_QUOTED.split(message)):
        if place % 2:
            parts.append(Markup(f"{part[0]}<bdi>{{}}</bdi>{part[0]}").format(visible(_unquoted(part))))
        else:
            text = str(isolated(in_flags(part) if flags else part))
            parts.append(Markup(re.sub(r"`(\w+)`|(--[a-z-]+)", r"<code>\1\2</code>", text)))
    return Markup().join(parts)


def _unquoted(literal: str) -> str:
    # A file's name is not quoted by `repr`, so what looks like a literal may be none.
    escapes = r"\\(?:[\\'nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"
    return re.sub(escapes, lambda found: ast.literal_eval(f"'{found[0]}'"), literal[1:-1])

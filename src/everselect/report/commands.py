"""What to type in order to name, merge or reject a discovered class."""

from __future__ import annotations

import shlex

from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.reasons import ClassReason
from everselect.wording import visible


def suggested_commands(reason: ClassReason, kb_path: str | None) -> dict[str, str]:
    """Return each command under its purpose: for a shell if there is a file to act on, else for Python."""
    edits: dict[str, tuple[str, list[Name]]] = {"Name it": ("rename", [reason.name, "NAME"])}
    if reason.nearest is not None:
        edits["Merge it with its nearest class"] = "merge", [reason.nearest, reason.name]
        edits["Reject it"] = "reject", [reason.name]
    return {
        purpose: _in_python(verb, names) if kb_path is None else _in_shell(verb, [kb_path, *map(as_text, names)])
        for purpose, (verb, names) in edits.items()
    }


def _in_python(verb: str, names: list[Name]) -> str:
    return f"selector.{verb}({', '.join(map(repr, names))})"


def _in_shell(verb: str, arguments: list[str]) -> str:
    end_of_flags = ["--"] * any(argument.startswith("-") for argument in arguments)
    return " ".join(["everselect", verb, *end_of_flags, *map(_quoted, arguments)])


def _quoted(argument: str) -> str:
    if visible(argument) == argument and "\xa0" not in argument:
        return shlex.quote(argument)
    # These characters would not survive copying from a page, so the shell is given their bytes.
    encoded = argument.encode(errors="surrogatepass")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in encoded) + "'"

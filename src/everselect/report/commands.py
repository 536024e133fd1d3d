"""What to type in order to name, merge or reject a discovered class."""

from __future__ import annotations

from everselect.knowledge.findings import Advice
from everselect.knowledge.reasons import ClassReason


def suggested_commands(reason: ClassReason, kb_path: str | None) -> dict[str, str]:
    """Return each command under its purpose: for a shell if there is a file to act on, else for Python."""
    advice = [Advice("Name it", "rename", (reason.name, "NAME"))]
    if reason.nearest is not None:
        advice.append(Advice("Merge it with its nearest class", "merge", (reason.nearest, reason.name)))
        advice.append(Advice("Reject it", "reject", (reason.name,)))
    return {item.purpose: item.worded(kb_path) for item in advice}

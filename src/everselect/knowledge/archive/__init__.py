"""The knowledge-base file: written in one step, and read without running anything that it holds."""

from everselect.knowledge.archive.contents import Archive
from everselect.knowledge.archive.disk import PathLike, locked, read, remove_drafts, write

__all__ = ["Archive", "PathLike", "locked", "read", "remove_drafts", "write"]

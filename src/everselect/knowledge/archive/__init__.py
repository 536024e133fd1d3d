"""The knowledge-base file: written in one step, and read without running anything that it holds."""

from everselect.atomic import PathLike
from everselect.knowledge.archive.contents import Archive
from everselect.knowledge.archive.disk import locked, read, write

__all__ = ["Archive", "PathLike", "locked", "read", "write"]

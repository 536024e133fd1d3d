"""The methods that a period can run on, and the protocol for writing another."""

from everselect.geometry.balls import Balls
from everselect.methods.protocol import UNKNOWN, Choice, Context, Cover, Members, Method, Verdict

__all__ = ["UNKNOWN", "Balls", "Choice", "Context", "Cover", "Members", "Method", "Verdict"]

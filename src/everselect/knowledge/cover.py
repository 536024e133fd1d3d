"""What a method has learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls


@dataclass(frozen=True)
class Cover:
    """The balls that cover the known classes, and whatever else the method needs to place a row.

    Attributes
    ----------
    balls : Balls
        At least one ball per class.
    state : mapping of str to ndarray
        The method's own numeric arrays. They are saved with the knowledge base.
    """

    balls: Balls
    state: Mapping[str, Array] = field(default_factory=dict)

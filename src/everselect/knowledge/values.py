"""A base for frozen values that cache what they derive."""

from functools import cached_property
from typing import Any


class Caching:
    """Leaves cached properties out of a pickle, so that merely using a value does not change its bytes."""

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name, member in vars(type(self)).items() if isinstance(member, cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

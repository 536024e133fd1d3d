"""The range check on the numeric settings of the base models and the baselines."""

from __future__ import annotations

import math
from numbers import Real

from everselect.errors import InputError


def check_positive(name: str, value: float, at_most: float = math.inf) -> float:
    """Return the setting as a float, or refuse it unless it is finite, above 0 and no more than `at_most`."""
    given: object = value
    if not isinstance(given, Real) or not math.isfinite(value) or not 0 < value <= at_most:
        limit = f" and at most {at_most:g}" if math.isfinite(at_most) else ""
        raise InputError(f"{name} is {value!r}. Give a number above 0{limit}.")
    return float(value)

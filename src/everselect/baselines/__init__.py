"""The static selectors that the paper compares with, as scikit-learn estimators."""

from everselect.baselines.backward import StaticGBNRS, StaticHNRS
from everselect.baselines.girm import GIRM
from everselect.baselines.nsi import NSI, ThreeWayRAR

__all__ = ["GIRM", "NSI", "StaticGBNRS", "StaticHNRS", "ThreeWayRAR"]

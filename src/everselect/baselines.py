"""The static selectors that the paper compares with, as scikit-learn estimators."""

from everselect.paper.baselines import GIRM, NSI, StaticGBNRS, StaticHNRS, ThreeWayRAR

__all__ = ["GIRM", "NSI", "StaticGBNRS", "StaticHNRS", "ThreeWayRAR"]

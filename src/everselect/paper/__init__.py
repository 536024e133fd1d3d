"""All that is the paper's own: its two methods, its baselines and data sets, and the reproduction of its results."""

from everselect.paper.algorithm import Departures, PaperSelector

__all__ = ["Departures", "PaperSelector"]

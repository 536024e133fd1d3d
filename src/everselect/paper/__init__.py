"""The paper on its own: Algorithm 1 without our additions, its baselines, and the reproduction of its results."""

from everselect.paper.algorithm import Departures, PaperSelector

__all__ = ["Departures", "PaperSelector"]

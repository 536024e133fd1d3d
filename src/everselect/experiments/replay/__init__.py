"""A trial run on a labelled table: hide classes, stream them back without labels, and score what was learned."""

from everselect.experiments.replay.results import Replay
from everselect.experiments.replay.run import replay_table

__all__ = ["Replay", "replay_table"]

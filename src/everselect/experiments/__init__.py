"""Open streams made from labelled tables, and the data sets and experiments of the paper."""

from everselect.experiments.datasets import PAPER_DATASETS, load_dataset
from everselect.experiments.replay import Replay, replay_table
from everselect.experiments.streams import SCHEDULES, StreamPeriod, open_stream

__all__ = ["PAPER_DATASETS", "SCHEDULES", "Replay", "StreamPeriod", "load_dataset", "open_stream", "replay_table"]

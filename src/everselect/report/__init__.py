"""A page that explains a fitted selector, and its plots as matplotlib functions."""

from everselect.report.page import write_report
from everselect.report.plots import (
    plot_balls,
    plot_class_count,
    plot_class_size,
    plot_curve,
    plot_drift,
    plot_subset_size,
    plot_unknown_share,
)

__all__ = [
    "plot_balls",
    "plot_class_count",
    "plot_class_size",
    "plot_curve",
    "plot_drift",
    "plot_subset_size",
    "plot_unknown_share",
    "write_report",
]

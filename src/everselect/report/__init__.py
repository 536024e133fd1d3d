"""A page that explains a fitted selector, and its plots as matplotlib functions."""

from everselect.report.plots import (
    plot_balls,
    plot_class_count,
    plot_class_size,
    plot_curve,
    plot_drift,
    plot_subset_size,
    plot_unknown_share,
)
from everselect.report.writing import write_report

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

"""The look that all plots share, and a plot as an image for the page."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from everselect.report.text import fitted, width_of

INK = "#1c2530"
MUTED = "#5b6775"
BLUE = "#2563a8"
ORANGE = "#c2500a"
HUES = (ORANGE, "#0f8061", "#a23b9c", "#9a7400", "#c42847", "#5b4bd1", "#4d7c0f", "#8a4b2a")

_WIDTH = 4.4  # Inches: narrow enough for the text to stay legible on a phone.
_LEGEND_EMS, _HANDLE_EMS = 34, 4  # The room for a legend, and what a line takes of it beside its name.
_PAGE_STYLE = {
    "font.size": 10,
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "svg.fonttype": "none",  # The browser sets the text, so it is light and any script shows.
    "svg.hashsalt": "everselect",  # The same selector gives the same bytes.
    "text.color": INK,
    "axes.edgecolor": "#c5ccd4",
    "axes.labelcolor": MUTED,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


def titled_axes(ax: Axes | None, title: str) -> Axes:
    """Take the user's axes, or make a pyplot figure."""
    if ax is None:
        from matplotlib import pyplot  # Choosing a backend is no business of a report written from cron.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", parse_math=False, usetex=False)
    return ax


def gridded_axes(ax: Axes | None, title: str) -> Axes:
    ax = titled_axes(ax, title)
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(length=0)
    ax.grid(axis="y", color="#e6e9ed")
    return ax


def period_axes(ax: Axes | None, title: str, last_period: int) -> Axes:
    """Prepare axes for a quantity by period."""
    ax = gridded_axes(ax, title)
    ax.set(xlabel="period", xlim=(-0.6, last_period + 0.6))
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    return ax


def share_axis(ax: Axes) -> None:
    """Mark the heights as percentages, over five points at least."""
    low, high = ax.get_ylim()
    low = min(low, min(high, 1) - 0.05)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, min(high, 1))
    ax.set_yticks([tick for tick in ticks if max(low, 0) - 1e-9 <= tick <= min(high, 1) + 1e-9])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_ylim(low, high)


def name_lines(ax: Axes, lines: Sequence[Line2D]) -> None:
    """Add a legend of the lines' labels, in as many columns as leave the names whole. They may be the user's."""
    names = [fitted(line.get_label(), _LEGEND_EMS - _HANDLE_EMS) for line in lines]
    n_columns = int(_LEGEND_EMS // (max(map(width_of, names)) + _HANDLE_EMS))
    for text in ax.legend(lines, names, ncols=n_columns, edgecolor="none", fontsize="small").get_texts():
        text.set(parse_math=False, usetex=False)


def as_image(draw: Callable[[Axes], object], height: float) -> str:
    """Return a plot as the address of an SVG image. As an image, it shares neither styles nor ids with the page."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _PAGE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_WIDTH, height))
        draw(ax := figure.subplots())
        # Fixed margins line the plots up below each other.
        left, bottom = (0.5, 0.42) if len(ax.get_xticks()) else (0.02, 0.02)
        if legend := ax.get_legend():  # It goes below the plot, where it hides nothing, and the image grows for it.
            legend.set_loc("lower center")
            legend.set_bbox_to_anchor((0.5, 0), figure.transFigure)
            room = legend.get_window_extent().height / figure.dpi + 0.05
            figure.set_figheight(height := height + room)
            bottom += room
        figure.subplots_adjust(left / _WIDTH, bottom / height, 0.995, 1 - 0.28 / height)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()

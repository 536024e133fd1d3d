"""The report as HTML: a page of its own, or a fragment for a notebook."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.reasons import feature_reasons
from everselect.report import timelines
from everselect.report.ballmap import draw_map
from everselect.report.canvas import as_image
from everselect.report.commands import suggested_commands
from everselect.report.profiles import profiles
from everselect.report.projection import LEAST_POOLED_ROWS, pooled, project_balls
from everselect.report.text import percent, warnings_of
from everselect.wording import counted, visible

_MOST_CLASS_PLOTS = 50


class TextTable(NamedTuple):
    """A table that a terminal and a page both show. The columns in `numbers` are aligned to the right."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    numbers: list[str]
    legend: str


class Trial(NamedTuple):
    """What a replay adds to the report. `truths` says, by class id, what a discovered class really was."""

    verdict: str
    notes: Sequence[str]
    found: TextTable
    accuracy: TextTable
    draw: Callable[[Axes], object]
    truths: Mapping[int, str]


def render_page(
    kb: KnowledgeBase,
    title: str,
    *,
    rows: bool,
    kb_path: str | None = None,
    trial: Trial | None = None,
) -> str:
    return _render("page.html", kb, rows, kb_path, title=title, trial=trial)


def render_fragment(kb: KnowledgeBase, title: str) -> str:
    """Return the summary for a notebook's cell: no ids, and no style that reaches outside it."""
    return _render("summary.html", kb, True, None, title=title, trial=None)


def _render(template: str, kb: KnowledgeBase, rows: bool, kb_path: str | None, **more: Any) -> str:
    dots = project_balls(kb)
    discovered = profiles(kb, rows=rows)
    selected = set(kb.selected)
    return (
        _templates()
        .get_template(template)
        .render(
            kb=kb,
            last=kb.history[-1],
            rows=rows,
            standalone=template == "page.html",
            features=sorted(feature_reasons(kb), key=lambda reason: -reason.period),
            unselected=[column for j, column in enumerate(kb.schema.columns) if j not in selected],
            discovered=discovered,
            warnings_of=partial(warnings_of, kb_path=kb_path, rows=rows),
            commands=partial(suggested_commands, kb_path=kb_path),
            size_plots={
                reason.id: as_image(partial(timelines.draw_class_size, kb, reason.name), 1.7)
                for reason, *_ in discovered[:_MOST_CLASS_PLOTS]
            },
            unknown_plot=as_image(partial(timelines.draw_unknown_share, kb), 1.6),
            classes_plot=as_image(partial(timelines.draw_class_count, kb), 1.6),
            subset_plot=as_image(partial(timelines.draw_subset_size, kb), 1.6),
            map_plot=as_image(partial(draw_map, kb, dots if rows else pooled(dots)), 4.4),
            n_mapped=len(dots.labels),
            least_pooled=LEAST_POOLED_ROWS,
            **more,
        )
    )


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("everselect.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "percent": percent, "thousands": "{:,}".format, "image": as_image}
    return environment

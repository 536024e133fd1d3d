"""The report as HTML: a page of its own, or a fragment for a notebook."""

import base64
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from everselect.atomic import write_text
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.hindsight import ends
from everselect.knowledge.reasons import feature_reasons
from everselect.knowledge.undo import effects
from everselect.learning.columns.curve import CurvePoint
from everselect.report import changes, plots
from everselect.report.ballmap import LEAST_POOLED_ROWS, draw_map, pooled, project_balls, tags
from everselect.report.canvas import as_image
from everselect.report.decisions import notices
from everselect.report.plots import draw_curve, is_priced
from everselect.report.profiles import profiles
from everselect.report.questions import form, questions
from everselect.report.reader import Fitted, Reader
from everselect.report.text import command_line, isolated, prose
from everselect.wording import counted, gain, in_sd, percent, sureness, visible

_MOST_CLASS_PLOTS = 50


class TextTable(NamedTuple):
    """A table that a terminal and a page both show. Each row has its cells by header."""

    title: str
    rows: list[dict[str, str]]
    legend: str
    texts: Sequence[str] = ()  # All other columns are numbers.


class Part(NamedTuple):
    """What a replay tells on one question. `plots` go by their description."""

    title: str
    sentences: Sequence[str]
    plots: Mapping[str, Callable[[Axes], object]]
    tables: Sequence[TextTable]


class Trial(NamedTuple):
    """What a replay adds to the report. `truths` says, by class id, what a discovered class really was."""

    introduction: str
    parts: Sequence[Part]
    notes: Sequence[str]
    truths: Mapping[int, str]


def write_report(
    selector: Fitted,
    path: str | os.PathLike[str],
    *,
    rows: bool = True,
    kb_path: str | os.PathLike[str] | None = None,
) -> None:
    """Write one HTML file that explains a selector, and opens offline.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    path : path
        The file to write.
    rows : bool, default=True
        Whether to show real rows. If false, the page holds names, counts and shares, but no value from the table.
    kb_path : path, optional
        Where the selector is saved. If given, the page suggests shell commands on that file, and else Python calls.
    """
    saved = None if kb_path is None else os.fspath(kb_path)
    title = Path(saved).name if saved else type(selector).__name__
    page = render_page(Reader(selector.knowledge_, rows, saved), title, selector.curve())
    write_text(path, page)


def render_page(reader: Reader, title: str, curve: Sequence[CurvePoint], trial: Trial | None = None) -> str:
    asked = questions(reader.kb) if reader.rows and not reader.trial else []
    views = (False, True) if is_priced(curve) else (False,)
    curve_plots = [as_image(partial(draw_curve, curve, by_cost=by_cost), 2.6) for by_cost in views if curve]
    script = files("everselect.report").joinpath("templates/answers.js").read_text(encoding="utf-8")
    return _render(
        "page.html",
        reader,
        title=title,
        trial=trial,
        as_image=as_image,
        questions=asked,
        form=form(reader.kb, [question.query for question in asked]) if asked else None,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        curve=curve,
        curve_plots=curve_plots,
    )


def render_fragment(kb: KnowledgeBase, title: str) -> str:
    """Return the summary for a notebook's cell: no ids, no style that reaches outside it, and nothing slow.

    A notebook saves it unasked, so it holds no rows.
    """
    return _render("summary.html", Reader(kb, rows=False), title=title, trial=None, questions=[], curve=[])


def _render(template: str, reader: Reader, **more: Any) -> str:
    kb, rows = reader.kb, reader.rows
    balls, selected = project_balls(kb), set(kb.selected_names)
    dots = balls if rows else pooled(balls)
    discovered, courses = profiles(kb, rows=rows), changes.courses(kb)
    lookups = changes.outcome, changes.brought, changes.doer, changes.fates, effects
    page = _templates().get_template(template)
    return page.render(
        {function.__name__: partial(function, kb) for function in lookups},
        kb=kb,
        reader=reader,
        rows=rows,
        standalone=template == "page.html",
        notices=notices(reader),
        latest=[kb.history[step.period] for step in kb.log[kb.last_update :] if step.kind != "edit"],
        origins=changes.origins(kb),
        features=sorted(feature_reasons(kb), key=lambda reason: -reason.period),
        left_behind=changes.left_behind(kb),
        unselected=[column.name for column in kb.schema.inputs if column.is_read and column.name not in selected],
        discovered=discovered,
        courses=courses,
        size_plots={
            reason.id: as_image(partial(plots.plot_class_size, reader, reason.name), 1.7)
            for reason, *_ in discovered[:_MOST_CLASS_PLOTS]
        },
        unknown_plot=as_image(partial(plots.plot_unknown_share, reader), 1.6),
        classes_plot=as_image(partial(plots.plot_class_count, reader), 1.6),
        subset_plot=as_image(partial(plots.plot_subset_size, reader), 1.6),
        drift_plot=courses and as_image(partial(plots.plot_drift, reader), 2.6),
        map_plot=as_image(partial(draw_map, kb, dots), 4.4),
        n_mapped=len(balls.labels),
        n_unnamed_on_map=len(kb.classes.items) - len(tags(kb, dots)),
        least_pooled=LEAST_POOLED_ROWS,
        **more,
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
    filters = command_line, counted, ends, gain, in_sd, is_priced, isolated, percent, prose, sureness
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters |= {"thousands": "{:,}".format}
    return environment

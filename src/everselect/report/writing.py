"""Writing a selector's report to a file."""

from __future__ import annotations

import os
from pathlib import Path

from everselect.atomic import write_text
from everselect.report.page import render_page
from everselect.report.reader import Fitted, Reader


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

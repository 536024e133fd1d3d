"""New categories that come in several known classes, as a new country does. They are no sign of a new class."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.knowledge.findings import Finding
from everselect.knowledge.schema import Column
from everselect.learning.checks.changes import NEARLY_ALL
from everselect.learning.checks.scatter import Scatter
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample
from everselect.wording import counted

_LEAST_USUAL = 0.5  # The share of a category's rows that must look known in all else.


def with_harmless_categories(period: Period, sample: BatchSample) -> dict[int, Column]:
    """Return the columns that have such categories, with those marked."""
    kb, values, changed = sample.watched, sample.rows.values, {}
    for j, texts in sample.texts.items():
        column = kb.schema.columns[j]
        if column.kind != "category" or column.verbatim:
            continue
        distinct, counts = np.unique(values[:, j], return_counts=True)
        is_new = np.isin(distinct, list(texts)) & ~np.isin(distinct, np.append(kb.sample.values[:, j], column.harmless))
        # If nearly all rows have a new one, the categories were renamed, which is the sensor check's to report.
        if not (is_new & (counts > 1)).any() or counts[is_new].sum() >= NEARLY_ALL * len(values):
            continue
        scatter = Scatter(kb, values, j)
        marks = ((category, values[:, j] == category) for category in distinct[is_new & (counts > 1)].tolist())
        if found := [
            c for c, rows in marks if scatter.usual[rows].mean() >= _LEAST_USUAL and scatter.spans_classes(rows)
        ]:
            changed[j] = replace(column, harmless=(*column.harmless, *found))
            n_rows = counted(round(sample.weights[np.isin(values[:, j], found)].sum()), "row")
            message = (
                f"Column {column.name!r} has {'a new category' if len(found) == 1 else 'new categories'} in {n_rows} "
                "of several known classes, which is not taken for a sign of a new class."
            )
            period.report(Finding("schema", message, columns=[column.name]))
    return changed

"""Values that look like news, and need not be: codes for a missing value, new categories, and a column's first values.

In rows of several known classes, as from a new country or a sensor that was just connected, they are no sign of a new
class. In the rows of one class, as an alarm code is, they are evidence like any other.

Only customary numbers, such as -999, count as codes, and only far from the rest of their column. Any other, such as a
speed that drops to 0, may be a reading, and to hide a reading is worse than to report a code as something new.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice
from everselect.knowledge.schema import Column, Schema
from everselect.learning.checks.changes import FIRM_CLASS, NEARLY_ALL, Comparison
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample
from everselect.model.impute import small_reference

_NINES = [10**digits - end for digits in range(2, 13) for end in (1, 2, 3) if digits > 2 or end == 1]
_DECIMAL_NINES = [float(f"{10**digits - 1}.{'9' * places}") for digits in range(2, 9) for places in range(1, 5)]
_EIGHTS_AND_SEVENS = [int(digit * digits) for digit in "78" for digits in range(3, 11)]
_INTEGER_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
_CUSTOMARY = np.array([*_NINES, *_DECIMAL_NINES, *_EIGHTS_AND_SEVENS, *_INTEGER_LIMITS], np.float64)
_HUGE = 1e20  # From here on, a value is near the limit of a floating-point type.

_LEAST_OTHERS = 20
_LEAST_DISTINCT = 10  # A column with fewer values may hold sizes or grades, of which any may be large.
_VERY_FAR = 10  # In ranges of the column's other values.
_SITS, _LACKS = 0.3, 0.05  # Shares of a class.

Codes = list[tuple[int, float]]

_LEAST_OF_CATEGORY = 6  # Rows, for three in each of two classes.
_FEW, _FEW_SHARE = 10, 0.05


def with_first_codes(
    period: Period, schema: Schema, values: Floats, labels: Integers, texts: Collection[int]
) -> Schema:
    remote = _remote(schema, texts, values, values[:0])
    found = [(j, value) for j, value in remote if not _has_own_class(values[:, j] == value, labels)]
    for name, codes in _spelled(schema, found).items():
        period.tell("codes", [], [name], codes=codes, argument="verbatim")
    return _with_codes(schema, found)


def new_codes(sample: BatchSample) -> Codes:
    """Without labels, the other columns must say whether the rows with a value are of several classes."""
    kb, values, found = sample.watched, sample.rows.values, []
    for j, value in _remote(kb.schema, sample.texts, values, kb.sample.values):
        marked, stored = values[:, j] == value, kb.sample.values[:, j] == value
        is_stuck = np.average(marked, weights=sample.weights) >= NEARLY_ALL  # That is the sensor check's to report.
        is_named = sample.given.new_to(kb.classes)[marked].mean() > NEARLY_ALL
        if is_stuck or is_named or (stored.any() and _has_own_class(stored, kb.sample.labels)):
            continue
        # A batch of one class cannot show that the value is its own.
        own, batch = (Comparison(small_reference(kb), rows, [j]) for rows in (values[marked], values))
        if marked.sum() < FIRM_CLASS or own.spans_classes or not batch.spans_classes:
            found.append((j, value))
    return found


def learn_codes(period: Period, kb: KnowledgeBase, found: Codes) -> KnowledgeBase:
    for name, codes in _spelled(kb.schema, found).items():
        purpose = "If that is a real value, undo this period, and before sending the batch again"
        period.tell("codes", [], [name], [Advice(purpose, "take_verbatim", (name,))], codes=codes)
    schema, stored = _with_codes(kb.schema, found), kb.stored
    values = schema.without_codes(stored.values)
    # A code that was too rare to be noticed before may have set the scale.
    spoilt = {j: replace(schema.columns[j], kind="blank") for j, value in found if value in kb.sample.values[:, j]}
    schema = schema.put(spoilt).extended(values, {}, list(spoilt))
    return period.cover(replace(kb, schema=schema).with_stored(stored._replace(values=values)))


def _remote(schema: Schema, texts: Collection[int], values: Floats, known: Floats) -> Iterator[tuple[int, float]]:
    """Yield the customary values that lie beyond their column's others, known ones too, by more than their range."""
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    columns = np.flatnonzero(_is_customary(lowest) | _is_customary(highest))
    lines = np.vstack([values[:, columns], known[:, columns]]).T
    for j, cells, is_other in zip(columns.tolist(), lines, ~_is_customary(lines) & ~np.isnan(lines), strict=True):
        if schema.columns[j].kind == "category" or schema.columns[j].verbatim or j in texts:
            continue
        if len(others := cells[is_other]) < _LEAST_OTHERS or not (span := np.ptp(others)):
            continue
        if max(others.min() - lowest[j], highest[j] - others.max()) <= span:
            continue
        for value in np.unique(values[_is_customary(values[:, j]), j]).tolist():
            is_repeated = np.sum(cells == value) > 1 and len(np.unique(others)) >= _LEAST_DISTINCT
            if max(others.min() - value, value - others.max()) > span * (1 if is_repeated else _VERY_FAR):
                yield j, value


def _is_customary(values: Floats) -> Mask:
    is_customary: Mask = (np.abs(values) >= _HUGE) | (values == -1)
    large = np.abs(values) >= _CUSTOMARY.min()
    is_customary[large] |= np.isin(np.abs(values[large]), _CUSTOMARY)
    return is_customary


def _has_own_class(marked: Mask, labels: Integers) -> bool:
    """Tell whether nearly all marked rows are of classes that often have the value, while another class lacks it."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    counts = np.bincount(classes, marked)
    return bool(counts[counts >= _SITS * sizes].sum() > NEARLY_ALL * counts.sum() and (counts < _LACKS * sizes).any())


def _with_codes(schema: Schema, found: Codes) -> Schema:
    for j, value in found:
        schema = schema.put({j: replace(schema.columns[j], missing_codes=(*schema.columns[j].missing_codes, value))})
    return schema


def _spelled(schema: Schema, found: Codes) -> dict[str, str]:
    return {schema.names[j]: " and ".join(f"{value:.10g}" for i, value in found if i == j) for j, _ in found}


def with_harmless_categories(period: Period, sample: BatchSample) -> dict[int, Column]:
    """Return the columns whose new categories come in several known classes, with those marked as `harmless`."""
    kb, values, changed = sample.watched, sample.rows.values, {}
    for j, texts in sample.texts.items():
        column = kb.schema.columns[j]
        if column.kind != "category" or column.verbatim:
            continue
        distinct, counts = np.unique(values[:, j], return_counts=True)
        is_new = np.isin(distinct, list(texts)) & ~np.isin(distinct, np.append(kb.sample.values[:, j], column.harmless))
        # If nearly all rows have a new one, the categories were renamed, which is the sensor check's to report.
        candidates = distinct[is_new & (counts >= _LEAST_OF_CATEGORY)].tolist()
        if not candidates or counts[is_new].sum() >= NEARLY_ALL * len(values):
            continue
        reference = small_reference(kb)
        if found := [c for c in candidates if Comparison(reference, values[values[:, j] == c], [j]).spans_classes]:
            changed[j] = replace(column, harmless=(*column.harmless, *found))
            n_rows = round(sample.weights[np.isin(values[:, j], found)].sum())
            what = "new categories" if found[1:] else "a new category"
            period.tell("harmless", [], [column.name], n=n_rows, what=what)
    return changed


def without_strays(values: Floats, labels: Integers, columns: list[int]) -> Floats:
    """Blank those of the columns that have too few values to show what is usual, unless they are a small class's."""
    present = ~np.isnan(values)
    n_values = present.sum(axis=0)
    few = np.intersect1d(np.flatnonzero((n_values > 0) & (n_values < min(_FEW, _FEW_SHARE * len(values)))), columns)
    if not len(few):
        return values
    shares = [present[np.ix_(labels == label, few)].mean(axis=0) for label in np.unique(labels)]
    return np.where(np.isin(np.arange(values.shape[1]), few[np.max(shares, axis=0) < 0.5]), np.nan, values)


def take_first_values(kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, list[int]]:
    """Start the connected columns again, as added ones. Return all columns that have filled."""
    if not (empty := [j for j in sample.watched.schema.read if kb.schema.columns[j].is_empty]):
        return kb, sample, []
    values = without_strays(sample.rows.values, sample.given.codes, empty)
    filled = {j: rows for j in empty if (rows := ~np.isnan(values[:, j])).any()}
    connected = [
        j
        for j, rows in filled.items()
        if rows.mean() >= NEARLY_ALL or Comparison(small_reference(sample.watched), values[rows], [j]).spans_classes
    ]
    if connected:
        kb = replace(kb, schema=kb.schema.without(connected, "blank")).with_stored(kb.stored.without(connected))
    return kb, sample.with_rows(values=values), list(filled)

"""Numbers that stand for a missing value, such as -999.

Only the customary ones count, and only far from the rest of their column. Any other value, such as a speed that drops
to 0, may be a reading, and to hide a reading is worse than to report a code as something new.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice
from everselect.knowledge.schema import Schema
from everselect.learning.checks.changes import FIRM_CLASS, NEARLY_ALL
from everselect.learning.checks.new_values import Scatter
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample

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
        if marked.sum() < FIRM_CLASS or Scatter(kb, values, j).spans_classes(marked) is not False:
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

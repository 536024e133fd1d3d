"""What labels say about a class without a name, or a group. The rule is the same for a batch's labels and late ones.

Each of its rows takes the nearest label that speaks for it. A class is what its first rows are, so labels on rows that
joined it later name those first rows only if they are like them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import mannwhitneyu

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest, neighbors
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Rows, Source
from everselect.learning.context import Period
from everselect.model.impute import completed

SLIPS = 0.05  # Up to this share of the labels on a class's rows may be slips.
_STRAY_SHARE, _MANY_ROWS = 0.1, 10
_LEAST_ROWS = 3
_AGREEMENT = 0.9
_BY_CHANCE = 0.005
_MOST_AXES, _MOST_ROWS = 8, 500


def first_rows(periods: Integers, born: int) -> Mask:
    """Mark the rows that a class had when it was made, or the earliest that are left."""
    return periods <= max(born, periods.min())


def named_rows(points: Floats, rows: Rows, homes: Integers, told: Integers, classes: Classes) -> Integers:
    """Return for each row of a group, or of a class without a name, the label that speaks for it; else `UNKNOWN`.

    `homes` has the class or group of each row, and `told` the class id of those that have just been labelled.
    """
    named = np.full(len(homes), UNKNOWN)
    for home in np.unique(homes[(homes != UNKNOWN) & (told != UNKNOWN)]).tolist():
        if home not in classes or not classes[home].named:
            born = classes[home].period if home in classes else rows.periods.max()
            named[homes == home] = _named_in(points, rows, told, homes == home, born)
    return named


def _named_in(points: Floats, rows: Rows, told: Integers, home: Mask, born: int) -> Integers:
    voting = _voting(points, rows.labels, told, home)[home]
    if not voting.any():
        return np.full(home.sum(), UNKNOWN)
    points, told, periods = points[home], told[home], rows.periods[home]
    named = told[voting][nearest(points, points[voting])[0]]
    first, labelled_period = first_rows(periods, born), np.isin(periods, periods[voting])
    speaking = voting.copy()
    for id in np.setdiff1d(told[voting], told[voting & first]):
        if _stand_apart(points[(named == id) & labelled_period & ~first], points[first]):
            speaking &= told != id
    if not speaking.any():
        return np.where(labelled_period, named, UNKNOWN)
    named[first] = told[speaking][nearest(points[first], points[speaking])[0]]
    return named


def _voting(points: Floats, ids: Integers, told: Integers, home: Mask) -> Mask:
    """Mark the labelled rows of the home, except slips, and strays from the class that their label names."""
    voting: Mask = home & (told != UNKNOWN)
    n_labelled = voting.sum()
    for id in np.unique(told[voting]):
        here, theirs = home & (told == id), (ids == id) & ~home
        is_slip = here.sum() <= SLIPS * n_labelled
        is_stray = here.sum() < min(_STRAY_SHARE * np.sum(told == id), _MANY_ROWS)
        if theirs.any() and (home & ~here).any() and not (is_slip or is_stray):
            is_stray = _share_among(points[here], points[home & ~here], points[theirs]) < 0.5
        if is_slip or is_stray:
            voting &= ~here
    return voting


def _stand_apart(these: Floats, others: Floats) -> bool:
    """Whether on some axis, and beyond chance, nine in ten pairs of a point from each set are in the same order."""
    n_higher, chance = mannwhitneyu(_thinned(these), _thinned(others), method="asymptotic")
    share = n_higher / len(_thinned(these)) / len(_thinned(others))
    return bool(((np.maximum(share, 1 - share) >= _AGREEMENT) & (chance < _BY_CHANCE / len(chance))).any())


def _share_among(points: Floats, these: Floats, others: Floats) -> float:
    """Return the usual share of `these` among a point's neighbours, on the axes that best tell them from the others."""
    n = min(len(these), len(others), _MOST_ROWS)
    these, others = _thinned(these, n), _thinned(others, n)
    spread = np.sqrt(these.var(axis=0) + others.var(axis=0) + np.vstack([these, others]).var(axis=0) / 10) + 1e-12
    axes = np.argsort(-np.abs(these.mean(axis=0) - others.mean(axis=0)) / spread, kind="stable")[:_MOST_AXES]
    both = np.vstack([these, others])[:, axes] / spread[axes]
    found = neighbors(_thinned(points)[:, axes] / spread[axes], both, min(n, 10))[0]
    return float(np.median(np.mean(found < n, axis=1)))


def _thinned(points: Floats, most: int = _MOST_ROWS) -> Floats:
    return points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(np.int64)]


def settle_classes(
    period: Period, kb: KnowledgeBase, before: Integers, labels: Integers, first_new: int
) -> tuple[KnowledgeBase, Integers]:
    """A class that has lost all its rows becomes the one that took most: under its own id, if that one is new."""
    labels = labels.copy()
    for id in np.setdiff1d(before[before != UNKNOWN], labels).tolist():
        name, heir = kb.classes[id].name, kb.classes[int(np.bincount(labels[before == id]).argmax())]
        if heir.id >= first_new:
            labels[labels == heir.id] = id
            kb = replace(kb, classes=kb.classes.without(heir.id).rename(id, heir.name))
        else:
            kb = kb.with_fewer_classes(kb.classes.merge(id, heir.id))
        period.tell("renamed" if heir.id >= first_new else "merged", [heir.name], old=name, new=heir.name)
    return kb, labels


def contradictions(kb: KnowledgeBase, values: Floats, placed: Integers, told: Integers) -> Iterator[Finding]:
    """Find the labels whose rows mostly lie among rows that were labelled otherwise, as when two names are swapped."""
    sample, hosts = kb.sample, dict[int, int]()
    given = sample.sources == Source.GIVEN
    for id in np.intersect1d(told, sample.labels[given]).tolist():
        counts = np.bincount(placed[(told == id) & np.isin(placed, sample.labels[given])], minlength=1)
        host = int(counts.argmax())
        if host != id and counts[host] >= max(_LEAST_ROWS, np.sum(told == id) / 2):
            witnesses = (completed(kb, sample.take(given & (sample.labels == one))).values for one in (host, id))
            if _share_among(*map(kb.schema.encode, (values[told == id], *witnesses))) >= _AGREEMENT:
                hosts[id] = host
    for id, host in hosts.items():
        names, swapped = [kb.classes[id].name, kb.classes[host].name], hosts.get(host) == id
        if not swapped or id < host:
            topic = "swapped_names" if swapped else "contradicted"
            yield Finding.of(topic, names, advice=[Advice("If the labels are wrong", "undo")])

"""From a few answers to the stored rows like them.

A label spreads as the harmonic function of Zhu, Ghahramani and Lafferty ("Semi-supervised learning using Gaussian
fields and harmonic functions"): a row takes the label at which a walk from it through near rows mostly ends. So it
crosses a heap of rows that nobody has labelled, and stops at a gap or at rows that somebody has.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg
from scipy.special import chdtri

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest, neighbors
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.learning.teaching.naming import first_rows, named_rows
from everselect.learning.teaching.space import Space

_NEIGHBORS = 10
_LEAST_SCALE = 0.5
_ANSWER_WEIGHT = 10.0  # An answer stands for many rows, where the history has a label on each.
_LEAST_SHARE = 0.1  # Of a row's walks that must end at today's answers, for those to decide its label.
# How strongly a row holds on to a label that was guessed from the nearest answer, to waiting, and to its class.
_INERTIA_GUESSED, _INERTIA_PENDING, _INERTIA = 0.001, 0.05, 0.01
_LEAST_WITNESSES = 3
_FALSE_AXES = 0.005


def weighted_points(space: Space, places: Integers, answers: Integers) -> Floats:
    """Give full weight also to the axes on which, beyond chance, the answers part the rows of one class.

    Pending rows are of no class, so they are held against all labelled ones.
    """
    weights, told = space.weights.copy(), _told(space, places, answers)
    for home, answer in np.unique(np.column_stack([space.labels[places], answers]), axis=0):
        there = ((space.labels == home) | (home == UNKNOWN)) & (told != UNKNOWN)
        these, others = space.points[there & (told == answer)], space.points[there & (told != answer)]
        if len(others):
            weights[_differ(these, others)] = 1
    return space.weighted(weights)


def _differ(these: Floats, others: Floats) -> Mask:
    """Mark the axes on which two sets of points differ by more than chance gives on any of them."""
    variances = np.maximum(others.var(axis=0), 1) * (1 / len(these) + 1 / len(others))
    squares = (these.mean(axis=0) - others.mean(axis=0)) ** 2 / variances
    return np.asarray(squares > chdtri(1, _FALSE_AXES / len(squares)))


def _told(space: Space, places: Integers, answers: Integers) -> Integers:
    """Return the label that a person gave each row, now or before, or `UNKNOWN`."""
    told = np.where(space.given, space.labels, UNKNOWN)
    told[places] = answers
    return told


def contradicted(space: Space, places: Integers, answers: Integers, old: Mask) -> Integers:
    """Return per answer the class among whose labelled rows it lies, if that is another, and else `UNKNOWN`.

    An answer for a class that is not `old` can be contradicted by the other answers alone: the history could not
    have used its name.
    """
    told, against = _told(space, places, answers), np.full(len(places), UNKNOWN)
    homes, points = space.homes[places], weighted_points(space, places, answers)
    for home, answer in np.unique(np.column_stack([homes, answers])[homes != UNKNOWN], axis=0):
        asked = np.flatnonzero((homes == home) & (answers == answer))
        witnesses = np.flatnonzero((space.homes == home) & (told != UNKNOWN))
        usual = np.bincount(told[witnesses]).argmax()
        witnesses = witnesses[told[witnesses] == usual]
        n_heard = len(witnesses) if old[asked[0]] else np.sum((homes == home) & (answers == usual))
        if usual == answer or n_heard < _LEAST_WITNESSES:
            continue
        if _differ(space.points[places[asked]], space.points[witnesses]).any():
            continue
        spacing = neighbors(points[witnesses[:: 1 + len(witnesses) // 200]], points[witnesses], 2)[1][:, 1]
        here = nearest(points[places[asked]], points[witnesses])[1]
        kin = np.flatnonzero((told == answer) & (space.homes != home))
        there = nearest(points[places[asked]], points[kin])[1] if len(kin) else np.inf
        against[asked[(here <= np.maximum(1.5 * np.quantile(spacing, 0.9), 2)) & (there > 2 * here)]] = usual
    return against


def spread(space: Space, classes: Classes, places: Integers, answers: Integers) -> tuple[Integers, Mask]:
    """Return each row's label, and which rows have theirs from the answers."""
    guesses, guessed = space.labels.copy(), np.zeros(len(space.labels), bool)
    if not len(places):
        return guesses, guessed
    points, fixed = weighted_points(space, places, answers), _told(space, places, answers) != UNKNOWN
    fresh, is_answer = np.full(len(guesses), UNKNOWN), np.isin(np.arange(len(guesses)), places)
    guesses[places] = fresh[places] = answers
    rows = space.rows._replace(labels=space.labels)
    named = named_rows(points, rows, space.homes, fresh, classes)
    taking = (named != UNKNOWN) & ~is_answer
    guesses[taking], guessed[taking], fixed[taking] = named[taking], (named != space.homes)[taking], False
    firsts = []
    for item in (item for item in classes.items if not item.named and item.id in space.homes):
        own = np.flatnonzero(space.homes == item.id)
        firsts.append(first := own[first_rows(rows.periods[own], item.period)])
        fixed[first] |= len(set(named[first])) == 1  # They agree, so nothing is left to work out.
    labels, reached = _walked(points, guesses, fixed, is_answer, guessed)
    for first in firsts:  # No label from elsewhere takes a class's first rows.
        foreign = first[~np.isin(labels[first], guesses[first])]
        labels[foreign], reached[foreign] = guesses[foreign], False
    return labels, reached | guessed


def _walked(points: Floats, labels: Integers, fixed: Mask, is_answer: Mask, guessed: Mask) -> tuple[Integers, Mask]:
    """Return the labels at which walks from the rows that are not `fixed` end, and the rows that answers reached."""
    told, free, labels = np.where(fixed, labels, UNKNOWN), np.flatnonzero(~fixed), labels.copy()
    if not len(free):
        return labels, ~fixed
    links = (_links(points) @ diags_array(np.where(is_answer, _ANSWER_WEIGHT, 1.0))).tocsr()[free]
    inertia = np.select([guessed, labels == UNKNOWN], [_INERTIA_GUESSED, _INERTIA_PENDING], _INERTIA)[free]
    system = diags_array(links.sum(axis=1) + inertia) - links[:, free]
    scales = 1 / np.sqrt(system.diagonal())
    system = (diags_array(scales) @ system @ diags_array(scales)).tocsr()

    def reaching(ends: Floats) -> Floats:
        return np.asarray(scales * cg(system, scales * ends, rtol=1e-3, maxiter=300)[0])

    heard = np.unique(told[is_answer])
    today = np.array([reaching(links @ (is_answer & (told == id))) for id in heard])
    earlier = np.array([reaching(links @ (~is_answer & (told == id)) + inertia * (labels[free] == id)) for id in heard])
    best, rows = (today + earlier).argmax(axis=0), np.arange(len(free))
    rest = 1 - (today + earlier).sum(axis=0)
    reached = ((today + earlier)[best, rows] > rest) & (today[best, rows] > _LEAST_SHARE)
    labels[free[reached]] = heard[best[reached]]
    return labels, np.isin(np.arange(len(labels)), free[reached])


def _links(points: Floats) -> csr_array:
    """Link each row to its nearest ones. The link of a stray row is weak."""
    found, distances = neighbors(points, points, _NEIGHBORS + 1)
    scales = np.maximum(distances[:, -1], _LEAST_SCALE)
    start, end = np.repeat(np.arange(len(points)), found.shape[1]), found.ravel()
    strengths = np.exp(-((distances.ravel() / np.minimum(scales[start], scales[end])) ** 2)) * (start != end)
    links = csr_array((strengths, (start, end)), (len(points), len(points)))
    return links + links.T

"""Whether a group of batch rows is new. There are two kinds of evidence: too few known neighbours, and a gap."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import rel_entr

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import between
from everselect.methods.adaptive.neighborhood import Neighborhood
from everselect.methods.adaptive.statistics import group_means
from everselect.methods.adaptive.tuning import LOG, P


def _odds(share: Floats) -> Floats:
    share = np.clip(share, 1e-6, 1 - 1e-3)
    return share / (1 - share)


class Census:
    """Counts known rows among the neighbours of batch rows.

    If nothing is new, then within each class the batch and the sample are two draws from one distribution, so the
    share of known neighbours is the same everywhere in the class, whatever its density, tails or share of the batch.
    """

    def __init__(self, hood: Neighborhood, exempt: Mask) -> None:
        self._hood, self._hosts, self._n_known = hood, hood.hosts, hood.n_known
        self.fair = hood.fair * ~exempt
        self.known, self.unknown = hood.to_known.sum(axis=1), hood.to_batch @ self.fair

    def expected(self, taken: Mask) -> Floats:
        """Per row, the share of known neighbours if its class has all of its batch rows but the `taken` ones."""
        n_batch = np.bincount(self._hosts, self.fair * ~taken, len(self._n_known))
        return (self._n_known / np.maximum(self._n_known + np.maximum(n_batch - 1, 0), 1))[self._hosts]

    def excess(self) -> float:
        """Return a score, about normal if nothing is new, for how much the batch as a whole keeps to itself."""
        hood, fair = self._hood, self.fair
        expected = self.expected(np.zeros(len(fair), bool))
        mass = fair * (self.known + self.unknown)
        squares = fair**2 * ((hood.to_known**2).sum(axis=1) + hood.to_batch**2 @ fair)
        # Neighbours are often mutual, which doubles the variance, and some known rows are everybody's neighbour.
        variance = 2 * (expected * (1 - expected)) @ squares + 0.1 * ((mass * (1 - expected)) ** 2).sum()
        too_few_known = (mass @ expected - fair @ self.known) / np.sqrt(variance + 0.25)
        by_chance = (0.03 + 1 / len(hood.known)) * fair.sum()
        too_many_odd = 2 * (np.sqrt(fair @ (hood.novelty > 1)) - np.sqrt(by_chance))
        return float(too_few_known + max(0, too_many_odd) / np.sqrt(1 + fair.sum() / len(hood.known)))

    def shortfall(self, groups: Integers, taken: Mask) -> tuple[Floats, Floats]:
        """Per group, by what odds ratio known neighbours fall short, and the log-likelihood ratio of that."""
        mass = self.fair * (self.known + self.unknown)
        total = np.bincount(groups, mass) + 1e-12
        seen = np.clip(np.bincount(groups, self.fair * self.known) / total, 0, 0.999)
        expected = np.clip(np.bincount(groups, mass * self.expected(taken)) / total, 1e-6, 0.999)
        n_rows = np.bincount(groups, self.fair) / (1 - seen)
        surprise = n_rows * (rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected))
        return _odds(expected) / _odds(seen), np.where(seen < expected, surprise, 0)


def outnumbered(hood: Neighborhood, groups: Integers, found: Mask, exempt: Mask) -> Mask:
    """Add to the groups `found` so far those in which known rows are rarer than chance allows.

    The bar is high at first. Once the batch as a whole is known to hold something new, it is lowered step by step,
    and each step counts only the rows that are not yet explained.
    """
    census, certain = Census(hood, exempt), found
    sizes = np.bincount(groups)
    unusual = np.bincount(groups, hood.unusual) > P.get("unf", 0.6) * sizes
    for step, (least_surprise, least_odds) in enumerate(P.get("bars", [[9, 3], [4, 3], [1.5, 3], [1.5, 3]])):
        if step == 1 and not found.any() and census.excess() < P.get("z", 3):
            break
        taken = found[groups]
        odds, surprise = census.shortfall(groups, taken)
        rare = (surprise > least_surprise) & (odds > least_odds)
        if step >= 2:
            rare |= unusual & (odds > P.get("uodds", 1.3))
        rare &= ~found & (np.bincount(groups, census.fair) >= 2.5)
        found = found | rare
    return certain | _hold_together(hood, census, groups, found)


def _hold_together(hood: Neighborhood, census: Census, groups: Integers, found: Mask) -> Mask:
    """Pool the evidence of the found groups that touch, and drop the patches that chance could explain."""
    if not found.any():
        return found
    links = between(hood.to_batch, groups).toarray() / np.bincount(groups)[:, None]
    patches = connected_components((links > P.get("touch", 0.05)) & found & found[:, None], directed=False)[1]
    rows = patches[groups]
    # Each patch is judged as if the others were new too, since they swell its classes' share of the batch.
    surprise = np.zeros(patches.max() + 1)
    for patch in np.unique(patches[found]):
        surprise[patch] = census.shortfall(rows, found[groups] & (rows != patch))[1][patch]
    bar = np.clip(len(hood.known) / P.get("hdiv", 25), P.get("hlo", 1.5), P.get("hhi", 9))
    odd = np.bincount(rows, census.fair * (hood.novelty > 1))
    outside = (odd > np.bincount(rows, census.fair) / 2) & (odd >= P.get("oddm", 1) * bar) & (surprise > 1)
    return found & ((surprise > bar) | outside)[patches]


def set_apart(hood: Neighborhood, groups: Integers) -> Mask:
    """Return the groups of unknown rows with a gap between them and the known rows."""
    found = np.zeros(groups.max() + 1, bool)
    odd = np.bincount(groups, hood.novelty > P.get("nov", 1.0)) > np.bincount(groups) / 2
    usual = None
    for group in np.flatnonzero(odd & (np.bincount(groups) >= P.get("m2", 4))):
        rows = np.flatnonzero(groups == group)
        if usual is None:
            residuals = hood.known - group_means(hood.known, hood.known_labels)[hood.known_labels]
            usual = np.quantile(np.linalg.norm(residuals, axis=1), 0.9)
        points = hood.batch[rows]
        center = np.median(points, axis=0)
        radius = np.median(np.linalg.norm(points - center, axis=1))
        n_current = (hood.ages[rows] == 0).sum()
        since = (hood.ages <= hood.ages[rows].max()) & (hood.novelty > 1)
        sudden = n_current >= 10 or (n_current >= P.get("m2", 4) and radius <= 2 * usual)
        gradual = len(rows) >= 10 and radius <= 1.5 * usual and len(rows) >= 0.2 * since.sum()
        found[group] = (sudden or gradual) and _has_gap(hood, rows, center)
    return found


def _has_gap(hood: Neighborhood, rows: Integers, center: Floats) -> bool:
    """Look along the line from the nearest known rows to the group. A tail thins out steadily; a class does not."""
    anchor = hood.known[hood.nearest_known[rows]].mean(axis=0)
    direction = center - anchor
    length = float(np.linalg.norm(direction)) + 1e-12
    offsets = np.concatenate([hood.batch, hood.known]) - anchor
    along = offsets @ direction / length
    aside = np.einsum("ij,ij->i", offsets, offsets) - along**2
    inside = aside <= max(1.5 * np.quantile(aside[rows], 0.9), (0.4 * length) ** 2)
    weights = np.concatenate([hood.weights, np.ones(len(hood.known))]) * inside
    peak, valley = (weights[np.abs(along / length - middle) < 0.2].sum() for middle in (1, 0.55))
    n_peak = (np.abs(along[rows] / length - 1) < 0.2).sum()
    # The more odd rows there are, the more of them fall together by chance.
    n_odd = hood.weights[(hood.novelty > 1) & (hood.ages == 0)].sum()
    return bool(valley <= 0.2 * peak and n_peak * (1 - 3 * valley / max(peak, 1)) >= P.get("b0", 1) + P.get("b1", 1.2) * np.log2(n_odd + 1))

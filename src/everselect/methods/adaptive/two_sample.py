"""A two-sample test by nearest neighbours: a group of batch rows differs if too few of its neighbours are known."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import rel_entr

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import between
from everselect.methods.adaptive.knn_graph import Neighborhood

_BARS = (13, 4, 1.5, 1.5)  # Log-likelihood ratios, from the first step to the last.
_LEAST_ODDS = 3
_LEAST_ODDS_IF_UNUSUAL = 1.3


def _odds(share: Floats) -> Floats:
    share = np.clip(share, 1e-6, 1 - 1e-3)
    return share / (1 - share)


class _KnownShare:
    """Counts known rows among the neighbours of batch rows.

    If nothing is new, then within each class the batch and the sample are two draws from one distribution, so the
    share of known neighbours is the same everywhere in the class, whatever its density, tails or share of the batch.
    """

    def __init__(self, hood: Neighborhood) -> None:
        self._hood = hood
        self.fair = hood.fair
        self._mass = self.fair * (hood.known_share + hood.to_batch @ self.fair)

    def expected(self, taken: Mask) -> Floats:
        """Per row, the share of known neighbours if its class has all of its batch rows but the `taken` ones."""
        hosts, n_known = self._hood.hosts, self._hood.n_known
        n_batch = np.bincount(hosts, self.fair * ~taken, len(n_known))
        return (n_known / np.maximum(n_known + np.maximum(n_batch - 1, 0), 1))[hosts]

    def excess(self) -> float:
        """Return a score, about normal if nothing is new, for how much the batch as a whole keeps to itself."""
        hood, fair, mass = self._hood, self.fair, self._mass
        expected = self.expected(np.zeros(len(fair), bool))
        squares = fair**2 * ((hood.to_known**2).sum(axis=1) + hood.to_batch**2 @ fair)
        # Neighbours are often mutual, which doubles the variance, and some known rows are everybody's neighbour.
        variance = 2 * (expected * (1 - expected)) @ squares + 0.1 * ((mass * (1 - expected)) ** 2).sum()
        too_few_known = (mass @ expected - fair @ hood.known_share) / np.sqrt(variance + 0.25)
        by_chance = (0.03 + 1 / len(hood.known)) * fair.sum()
        too_many_odd = 2 * (np.sqrt(fair @ (hood.novelty > 1)) - np.sqrt(by_chance))
        return float(too_few_known + max(0, too_many_odd) / np.sqrt(1 + fair.sum() / len(hood.known)))

    def shortfall(self, groups: Integers, taken: Mask) -> tuple[Floats, Floats]:
        """Per group, by what odds ratio known neighbours fall short, and the log-likelihood ratio of that."""
        total = np.bincount(groups, self._mass) + 1e-12
        seen = np.clip(np.bincount(groups, self.fair * self._hood.known_share) / total, 0, 0.999)
        expected = np.clip(np.bincount(groups, self._mass * self.expected(taken)) / total, 1e-6, 0.999)
        n_rows = np.bincount(groups, self.fair) / (1 - seen)
        surprise = n_rows * (rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected))
        return _odds(expected) / _odds(seen), np.where(seen < expected, surprise, 0)


def outnumbered(hood: Neighborhood, groups: Integers, found: Mask) -> Mask:
    """Add to the groups `found` so far those in which known rows are rarer than chance allows.

    The bar is high at first. Once the batch as a whole is known to hold something new, it is lowered step by step,
    and each step counts only the rows that are not yet explained.
    """
    shares, certain = _KnownShare(hood), found
    unusual = np.bincount(groups, hood.unusual) > 0.6 * np.bincount(groups)
    for step, bar in enumerate(_BARS):
        # A large sample can afford a stricter test, and a long stream needs one.
        if step == 1 and not found.any() and shares.excess() < np.clip(2 + len(hood.known) / 250, 3, 4.5):
            break
        odds, surprise = shares.shortfall(groups, found[groups])
        rare = (surprise > bar) & (odds > _LEAST_ODDS)
        if step >= 2:
            rare |= unusual & (odds > _LEAST_ODDS_IF_UNUSUAL)
        found = found | (rare & (np.bincount(groups, shares.fair) >= 2.5))
    return certain | _hold_together(hood, shares, groups, found)


def _hold_together(hood: Neighborhood, shares: _KnownShare, groups: Integers, found: Mask) -> Mask:
    """Pool the evidence of the found groups that touch, and drop the patches that chance could explain."""
    if not found.any():
        return found
    links = between(hood.to_batch, groups).toarray() / np.bincount(groups)[:, None]
    patches = connected_components((links > 0.05) & found & found[:, None], directed=False)[1]
    rows = patches[groups]
    # Each patch is judged as if the others were new too, since they swell its classes' share of the batch.
    surprise = np.zeros(patches.max() + 1)
    for patch in np.unique(patches[found]):
        surprise[patch] = shares.shortfall(rows, found[groups] & (rows != patch))[1][patch]
    bar = np.clip(len(hood.known) / 25, 1.5, 9)
    odd = np.bincount(rows, shares.fair * (hood.novelty > 1))
    outside = (odd > np.bincount(rows, shares.fair) / 2) & (odd >= bar) & (surprise > 1)
    return np.asarray(found & ((surprise > bar) | outside)[patches])

"""Knowledge without its rows: what one site shares, and the rows that another makes up from it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.records import Absorbed, Step
from everselect.knowledge.schema import code

TAILS = 0.3, 0.6, 0.9  # The usual value of `Summary.tails`, and those for tables whose balls leave much out.


class Ball(NamedTuple):
    """`size` different rows of one class. The other fields are by column; NaN and {} say nothing.

    If rows come in runs, `order` is the ball's place in its class's recording, from 1.
    """

    label: int
    size: int
    centres: Floats
    spreads: Floats
    gaps: Floats
    shares: dict[int, dict[str, float]]
    order: int = 0


@dataclass(frozen=True)
class Summary:
    """What one site shares. `classes` has, by that site's ids, each name and whether a person gave it.

    `state` is a digest of all steps so far, and `history` has a short one of each step, so that it grows at its end.
    `missing_codes` are by column. `n_positional` is the width of a table without names.
    Real rows lie at more varied distances from their centre than normal ones do: `tails` is the spread of their log.
    """

    site: str
    step: int
    state: str
    history: str
    columns: list[str]
    missing_codes: dict[int, tuple[float, ...]]
    classes: dict[int, tuple[Name, bool]]
    balls: list[Ball]
    n_positional: int = 0
    tails: float = TAILS[0]
    source: str = ""  # The name of the file that it was read from.

    @property
    def digest(self) -> str:
        """Of the content: the same in any file format, and after a spreadsheet has sorted it or cut its digits."""
        figures, places = np.unique([np.concatenate(ball[2:5]) for ball in self.balls], return_inverse=True)
        spelled = np.array([f"{x:.12g}" for x in figures.tolist()], object)[places.reshape(len(self.balls), -1)]
        lines = sorted(f"{b[:2]} {own} {b.shares}" for b, own in zip(self.balls, spelled.tolist(), strict=True))
        return f"{int(code(repr((self.columns, sorted(self.classes.items()), lines)))):x}"

    def is_of_site(self, other: Absorbed) -> bool:
        """A name that was given decides alone. Sites that began with one table are one until their histories part."""
        if self.site != other.site or not re.fullmatch("site-[0-9a-f]{12}", self.site):
            return self.site == other.site
        if self.history and other.history:
            return self.history.startswith(other.history) or other.history.startswith(self.history)
        # An older release wrote no history, so only a class under another given name tells the sites apart.
        names = {id: name for id, (name, named) in self.classes.items() if named}
        named = (item for item in other.classes if not re.fullmatch(r"(new)?-\d+", str(item.their_name)))
        return all(names.get(item.their_id, item.their_name) == item.their_name for item in named)


def site_of(kb: KnowledgeBase) -> str:
    """Name the site by its first table. One that began with a summary has that in its second period."""
    return "site-" + _digest(kb, next((r.period for r in kb.records if r.digest or r.fingerprint), 0), [])


def state_at(kb: KnowledgeBase, step: int) -> str:
    edits = [entry.text for entry in kb.log[: step + 1] if entry.kind == "edit"]
    return "state-" + _digest(kb, kb.log[min(step, kb.step)].period, edits)


def history_of(kb: KnowledgeBase) -> str:
    def deed(step: Step) -> object:
        if step.kind == "edit":
            return step.text, [finding.classes for finding in step.findings]
        record = kb.records[step.period]
        return record.digest, record.n_rows, record.new_classes, record.class_rows

    return "steps-" + "".join(f"{int(code(repr(deed(step)))):012x}"[:6] for step in kb.log)


def _digest(kb: KnowledgeBase, period: int, edits: list[str]) -> str:
    past = [(r.digest or r.fingerprint or r.source, r.n_rows, r.new_classes) for r in kb.records[: period + 1]]
    return f"{int(code(repr((past, edits)))):012x}"


def draw(balls: list[Ball], n_each: int, tails: float, rng: np.random.Generator) -> tuple[Floats, Mask, Integers]:
    """Make up as many rows as each ball has, but about `n_each` of a class at most.

    Return their values, which of those are unmeasured, and their balls.
    """
    labels, sizes = np.array([ball[:2] for ball in balls]).T
    sizes = np.ceil(sizes * np.minimum(n_each / np.bincount(labels, sizes)[labels], 1)).astype(int)
    homes = rng.permutation(np.repeat(np.arange(len(balls)), sizes))
    homes = homes[np.argsort(np.array([ball.order for ball in balls])[homes], kind="stable")]
    centres, spreads, gaps = np.array([[ball.centres, ball.spreads, ball.gaps] for ball in balls])[homes].swapaxes(0, 1)
    values = centres + spreads * rng.normal(size=centres.shape) * rng.lognormal(0, tails, (len(homes), 1))
    for place, ball in enumerate(balls):
        own = np.flatnonzero(homes == place)
        for j, shares in ball.shares.items():
            if shares:  # `rng.choice` would spend most of its time on checking its arguments.
                codes, ends = np.array([[*map(code, shares)], [*accumulate(shares.values())]])
                values[own, j] = codes[ends.searchsorted(ends[-1] * rng.random(len(own)))]
    missing = rng.random(values.shape) < gaps
    return np.where(missing, np.nan, values), np.isnan(values) & ~missing, homes

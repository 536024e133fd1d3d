"""Absorbing another site's summary. Rows drawn from its balls join the sample, so all else works as it does on rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.arguments import Arguments, as_list
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, sorted_axes
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Absorbed, Feature, PeriodRecord, TakenClass
from everselect.knowledge.rows import FIRST_SUMMARY, Rows, Source, bound_sample
from everselect.knowledge.schema import Column, ColumnKey, Kind, Schema, code
from everselect.knowledge.summaries import Summary, draw, history_of, state_at
from everselect.learning.classes import lookalike_findings, without_empty_classes
from everselect.learning.columns.choosing import reselect
from everselect.learning.context import Period
from everselect.learning.first_fit import compacted, with_ranges
from everselect.learning.waking import woken
from everselect.wording import listing

# Gaps between two sites' rows, in spreads.
_SAME, _ALIKE, _FAR = 0.5, 1.5, 4
_OTHER_SCALE = 30  # Where the sites have no class in common.
_PRIORITY = 0.25  # As that of a labelled row.
_DRAWN_CELLS, _LEAST_DRAWN = 1_500_000, 100  # A wide table gets fewer rows, down to so many of a class.


def start(period: Period, summary: Summary) -> KnowledgeBase:
    """Make a knowledge base of a summary alone."""
    schema = _first_schema(summary, period.settings)
    names = [name for name, named in summary.classes.values() if named]
    no_class = replace(Classes.first([name for name, _ in summary.classes.values()]), items=(), next_id=0)
    classes = Classes.first(names) if names else no_class
    kept = tuple(Feature(j, 0, kept=True) for j in schema.positions(as_list(period.settings.keep)))
    kb = _join(period, KnowledgeBase.empty(schema, classes, kept, period.seed), summary, None)
    sizes, added = [(c.id, c.size) for c in kb.classes.items], [schema.names[f.column] for f in kb.features]
    learned = len(sizes), len(added), [c.name for c in kb.classes.items], added, sizes
    warnings = [finding.with_ids(kb.classes) for finding in period.findings if not finding.news]
    record = PeriodRecord(0, sum(size for _, size in sizes), 0, 0, *learned, summary.source, findings=warnings)
    return replace(kb, records=(record,))


def _first_schema(summary: Summary, choices: Arguments) -> Schema:
    """A summary has no ids and no groups, so the columns that are named as such are added."""
    unread: list[tuple[ColumnKey | None, Kind]] = [(choices.group, "group"), (choices.row_id, "row_id")]
    unread += [(key, "ignored") for key in as_list(choices.ignore)]
    names = [f"x{j}" for j in range(summary.n_positional)] + summary.columns
    names += [key for key, _ in unread if isinstance(key, str)]
    read = set(summary.columns)
    columns = (Column(name, "blank" if name in read else "ignored") for name in dict.fromkeys(names))
    schema = Schema(tuple(columns), not summary.n_positional)
    for key, kind in unread:
        schema = schema if key is None else schema.without([schema.position(key)], kind)
    verbatim = {j: replace(schema.columns[j], verbatim=True) for j in schema.positions(as_list(choices.verbatim))}
    return with_ranges(schema.put(verbatim), choices)


def absorb(period: Period, kb: KnowledgeBase, summary: Summary) -> tuple[KnowledgeBase, str]:
    """Take a summary in, in the place of an older one of its site."""
    source, older = summary.source, next(filter(summary.is_of_site, kb.absorbed), None)
    if older and older.digest == summary.digest:
        return kb, ""
    if history_of(kb).startswith(summary.history) and summary.state == state_at(kb, summary.step):
        period.tell("own_summary", source=source)
        return kb, ""
    if older:
        topic = {-1: "older_summary", 0: "twin_summary", 1: "newer_summary"}[np.sign(summary.step - older.step)]
        period.tell(topic, source=source, theirs=summary.step, step=older.step, site=older.site)
        if older.step > summary.step:
            return kb, ""
    return _join(period, woken(period, kb, summary.columns), summary, older), f"absorbing {source}"


def _join(period: Period, kb: KnowledgeBase, summary: Summary, older: Absorbed | None) -> KnowledgeBase:
    columns, replaced = _match_columns(period, kb.schema, summary), older.classes if older else ()
    classes, taken = _match_classes(period, kb.classes, summary, replaced)
    absorbed, place = list(kb.absorbed), kb.absorbed.index(older) if older else len(kb.absorbed)
    absorbed[place : place + 1] = [Absorbed(summary.site, summary.step, summary.digest, taken, summary.history)]
    ids, position = {item.their_id: item.id for item in taken}, FIRST_SUMMARY - place
    balls = [ball._replace(label=ids[ball.label]) for ball in summary.balls if ids[ball.label] != UNKNOWN]
    if not balls:
        raise InputError(f"Every class of {summary.source} has been rejected here, so there is nothing to absorb.")
    n_each = max(_DRAWN_CELLS // len(summary.columns) // len(taken), _LEAST_DRAWN)
    rows = drawn_rows(period, kb, replace(summary, balls=balls), columns, position, n_each)
    ours = replace(kb, classes=classes, sample=kb.sample.take(kb.sample.positions != position))
    if ours.sample.n_rows:
        period.report(*_compare(ours, rows, summary.source))

    schema = with_summary(kb, summary, columns, rows)
    sample, gained = ours.sample.join(rows), np.zeros(classes.next_id + 1, np.int64)  # `UNKNOWN` indexes the last.
    np.add.at(gained, [item.id for item in taken], [item.size for item in taken])
    np.subtract.at(gained, [classes.successors[item.id] for item in replaced], [item.size for item in replaced])
    least = np.bincount(sample.labels, minlength=classes.next_id) - classes.sizes()
    classes = classes.grow(np.maximum(gained[:-1], least))
    sample = sample.take(bound_sample(sample, period.settings.sample_size))
    kb = replace(kb, schema=schema, classes=classes, sample=sample, absorbed=tuple(absorbed))
    kb = without_empty_classes(period, kb, sample.labels)
    members = period.members(kb)
    return period.cover(reselect(period, kb, members, schema.read, np.unique(rows.labels).tolist()), members)


def with_summary(kb: KnowledgeBase, summary: Summary, columns: dict[int, int], drawn: Rows) -> Schema:
    """Return the schema with the scales, categories, gaps and codes of missing values that a summary brings."""
    texts = {
        columns[i]: {code(text): text for ball in summary.balls for text in ball.shares[i]}
        for i in columns.keys() & summary.balls[0].shares.keys()
    }
    schema = kb.schema.extended(drawn.values, texts, list(columns.values()))
    has_gaps, changed = np.asarray((np.isnan(drawn.values) & ~drawn.unmeasured).any(axis=0)), {}
    for i, j in columns.items():
        ours, codes = kb.schema.columns[j], summary.missing_codes.get(i, ())
        # A code stays a value if our own rows hold it as one, or have gaps that may tell their class.
        if codes and not ours.verbatim and (ours.missing_codes or not ours.has_missing):
            codes = tuple(c for c in codes if c not in ours.missing_codes and c not in kb.sample.values[:, j])
            changed[j] = replace(schema.columns[j], missing_codes=ours.missing_codes + codes)
        if schema.columns[j].has_missing and not (ours.has_missing or has_gaps[j]):  # Unmeasured cells are no gaps.
            changed[j] = replace(changed.get(j, schema.columns[j]), has_missing=False)
    schema = schema.put(changed)
    return schema if kb.sample.n_rows else compacted(schema, drawn.values, drawn.labels)


def _match_columns(period: Period, schema: Schema, summary: Summary) -> dict[int, int]:
    """Return our id for each of the summary's columns that we read."""
    read, source = {schema.names[j]: j for j in schema.read}, summary.source
    columns = {i: read[name] for i, name in enumerate(summary.columns) if name in read}
    filled = [i for i in columns if any(b.shares.get(i) or not np.isnan(b.centres[i]) for b in summary.balls)]
    if not filled:
        raise InputError(
            f"{source} has none of the columns that are read here, {listing(read)}, but {listing(summary.columns)}. "
            "Columns match by name, so rename them on one side."
        )
    others = {i: "number" if i in summary.balls[0].shares else "category" for i in filled}
    if clashing := [summary.columns[i] for i in filled if schema.columns[columns[i]].kind == others[i]]:
        raise InputError(
            f"Column {listing(clashing)} holds numbers at one site and categories at the other. "
            f"Rename it on one side, or delete it from {source}."
        )
    ours, theirs = set(schema.names), set(summary.columns)
    if extra := [name for name in summary.columns if name not in ours]:
        period.tell("summary_has_more", [], extra, source=source)
    if lacking := [name for name in read if name not in theirs and not schema.table]:
        period.tell("summary_lacks", [], lacking, source=source)
    return columns


def _match_classes(
    period: Period, classes: Classes, summary: Summary, older: Sequence[TakenClass]
) -> tuple[Classes, tuple[TakenClass, ...]]:
    """Find or add our class for each of theirs. A renaming, merge or rejection of the older summary's classes holds."""
    earlier, taken, first_new = {item.their_id: item for item in older}, [], classes.next_id
    for their_id, (name, named) in summary.classes.items():
        was, namesake = earlier.get(their_id), classes.find(name)
        id = int(classes.successors[was.id]) if was else UNKNOWN
        is_free = named and not namesake and not classes.means_unknown(name)
        if was and was.their_name == name:
            pass
        elif named and namesake and namesake.named:
            id = namesake.id
        elif id != UNKNOWN and not classes[id].named:
            classes = classes.rename(id, name) if is_free else classes
        else:
            id, classes = classes.next_id, classes.add(name, period.number) if is_free else classes.mint(period.number)
            period.tell("absorbed_class", [classes[id].name], source=summary.source, called=None if is_free else name)
        taken.append(TakenClass(their_id, name, id, sum(b.size for b in summary.balls if b.label == their_id)))
    period.report(*lookalike_findings(classes, list(range(first_new, classes.next_id))))
    return classes, tuple(taken)


def drawn_rows(
    period: Period, kb: KnowledgeBase, summary: Summary, columns: dict[int, int], position: int, n_each: int
) -> Rows:
    """Draw up to `n_each` rows of each class. `columns` has our id for each of the balls' columns that we read."""
    rng = np.random.default_rng([kb.seed, -position])
    theirs, blank, homes = draw(summary.balls, n_each, summary.tails, rng)
    n, labels = len(homes), np.array([ball.label for ball in summary.balls])[homes]
    values, unmeasured = np.full((n, len(kb.schema.columns)), np.nan), np.ones((n, len(kb.schema.columns)), bool)
    values[:, [*columns.values()]], unmeasured[:, [*columns.values()]] = theirs[:, [*columns]], blank[:, [*columns]]
    rows = Rows.of(values, np.full(n, period.number), _PRIORITY * rng.random(n))
    sources = np.full(n, Source.SUMMARY, np.int8)
    return rows._replace(labels=labels, positions=np.full(n, position), sources=sources, unmeasured=unmeasured)


def _compare(kb: KnowledgeBase, rows: Rows, source: str) -> Iterator[Finding]:
    """Warn where the values contradict the names: of columns, of joined classes, and of classes kept apart."""
    ours, theirs = (
        {id: _Profile.of(kb.schema, r.values[r.labels == id]) for id in np.unique(r.labels).tolist()}
        for r in (kb.sample, rows)
    )
    common = {id: ours[id].gaps_to(theirs[id]) for id in theirs if id in ours}
    if common:
        odd = np.fmin.reduce(list(common.values())) > _FAR
    else:
        gaps = _Profile.of(kb.schema, kb.sample.values).gaps_to(_Profile.of(kb.schema, rows.values))
        odd = np.isfinite(gaps) & (gaps > _OTHER_SCALE)
    undo = [Advice("To take the summary back", "undo")]
    if names := [kb.schema.names[j] for j in np.flatnonzero(odd)]:
        yield Finding.of("unlike_columns", [], names, undo, source=source)
    for id, profile in theirs.items():
        item = kb.classes[id]
        if id not in common:
            gap, other = min((np.fmax.reduce(profile.gaps_to(ours[i])[~odd], initial=0), i) for i in ours)
            name = kb.classes[other].name
            if not odd[kb.schema.read].all() and gap < (_SAME if item.named and kb.classes[other].named else _ALIKE):
                advice = [Advice("If they are one", "merge", (name, item.name))]
                yield Finding.of("like_class", [item.name, name], [], advice, source=source)
        elif names := [kb.schema.names[j] for j in np.flatnonzero((common[id] > _FAR) & (~odd | (len(common) == 1)))]:
            yield Finding.of("unlike_class", [item.name], names, undo, source=source)


class _Profile(NamedTuple):
    """By column: the median and the spread of some rows, and how often each category comes."""

    medians: Floats
    spreads: Floats
    counts: dict[int, Counter[float]]

    @classmethod
    def of(cls, schema: Schema, values: Floats) -> _Profile:
        ordered, n_present = sorted_axes(values).T, np.sum(~np.isnan(values), axis=0)
        places = np.round(np.maximum(n_present - 1, 0)[:, None] * [0.16, 0.5, 0.84]).astype(int)
        low, middle, high = np.take_along_axis(ordered, places, axis=1).T
        texts = (j for j in schema.read if schema.columns[j].kind == "category" and n_present[j])
        return cls(middle, (high - low) / 2, {j: Counter(ordered[j, : n_present[j]].tolist()) for j in texts})

    def gaps_to(self, other: _Profile) -> Floats:
        """Return by column the distance in spreads, which one spread being thrice the other makes 1 at least."""
        small, large = np.sort([self.spreads, other.spreads], axis=0)
        small = np.where(small > 0, small, large)
        with np.errstate(all="ignore"):
            distances = np.abs(self.medians - other.medians)
            gaps = np.where(distances == 0, 0, distances / np.sqrt(small) / np.sqrt(large))
            gaps = np.where(large > 0, np.maximum(gaps, (large / small - 1) / 2), gaps)
        for j in self.counts.keys() & other.counts.keys():
            a, b = self.counts[j], other.counts[j]
            overlap = sum(min(a[key] / a.total(), b[key] / b.total()) for key in a)
            gaps[j] = 3 * (1 - overlap) if overlap else np.inf
        return gaps

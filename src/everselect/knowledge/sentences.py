"""The words of every finding, by its topic. A finding holds only ids, names and numbers, so it can be told again.

In a sentence, `{0}` and `{1}` are the finding's classes, `{classes}` and `{columns}` list all of them, and any other
field is one of its facts. `{n:row}` counts rows, and `{columns:50}` names that many at most. A clause in square
brackets is left out unless all its fields have a value.
Files keep topics and facts, so a sentence that needs another field gets a new topic.
"""

import re
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any, Literal

from everselect.wording import counted, listing, sureness

# This module stands apart from NumPy, so that the command can list the kinds in its help at once.
FindingKind = Literal["new_class", "doubt", "new_feature", "swap", "drift", "sensor", "schema", "labels", "selection"]

_BROKEN = " It looks like a broken sensor, so nothing was learned from it."
_TWO_SITES = " If they are two sites, have one share again under a name of its own, with `site`."

NEWS: dict[FindingKind, dict[str, str]] = {
    "new_class": {
        "new_class": "New class {0}[, from the {source}][: {n:row}].[ It differs from {nearest!r} in {columns}.]",
        "new_classes": "New {what}: {classes}.",
        "started": "The labels started the class {0}: {n:row}, from {origins}.",
        "split_off": "New class {0}: {n:row} of {1}. {apart}.",
        "absorbed_class": "New class {0}, from {source}[, which calls it {called!r}].",
    },
    "doubt": {
        "doubt": "A group of {n:row} may be a new class[ ({confidence:grade})], but {limit}. Most of them were taken "
        "for {0}.[ They differ from it in {columns}.]",
    },
    "drift": {"drift": "Class {0} has moved[ since period {since}]: {moves}[; and less in {lesser:5}]."},
    "new_feature": {
        "new_feature": "Added to the selection: {columns:20}.[ It best tells {0} from {1}.]",
        "dropped": "Dropped from the selection: {columns:20}.",
    },
    "swap": {
        "swap": "Swapped in {came:20} for {went:20}. {0} gains {gain:point} of recall, and the mean over all classes "
        "{mean:.1f}.[ {1} loses {loss:point}.]",
    },
    "selection": {
        "cut": "{budget} cuts {cut:20}, which loses about {loss:point} of mean recall, and takes the cost from "
        "{before:g} to {after:g}.",
    },
    "schema": {
        "added": "Column {columns} is read from now on.",
        "not_watched": "Not watched, as the batch lacks {n:column}: {columns}.",
        "relearned": "The earlier values of {columns} are no longer kept, so it is learned anew from the next batch.",
        "restarted": "The earlier values of {columns} say nothing about the accepted ones, so it is learned anew.",
        "oversampled": "Many rows of {classes} lie exactly between two others, as oversampled rows do. They are "
        "counted, but not stored.",
        "repeated": "These rows were applied before, and take the place of those of period {period}.",
        "resent": "Recognised by their ids, and replaced by this batch's: {n:stored row}.",
        "waiting": "Without {broken}, rows of {classes} cannot be told from other classes. Left without a class until "
        "the batch is sent again, mended or accepted: {n:row}.",
        "newer_summary": "{source} replaces the summary of step {step} of {site!r}.",
    },
    "labels": {
        "renamed": "The labels renamed {old} to {new}.",
        "merged": "The labels merged {old} into {new}.",
        "moved": "The labels moved {n:row} to {0}, from {origins}.",
        "overrode": "The split overrode the label {0}, which a person had given to {n:stored row} now in {others}.",
        "emptied_class": "No row of {name!r} is left, so it is no class any more.",
        "withdrawn": "The move of {0} in period {period} is withdrawn: it was measured on rows of another class.",
        "returned": "Left unknown, as they look like the rejected class {0}: {n:row}. To have it as a class after all, "
        "label some of them.",
        "overruled": "Rows like those of the rejected class {name!r} have got labels, so they count again.",
    },
}

WARNINGS: dict[FindingKind, dict[str, str]] = {
    "sensor": {
        "emptied": "Column {columns} has gone empty in nearly all rows." + _BROKEN,
        "many_emptied": "{n:column}, {columns:20}, have gone empty in nearly all rows." + _BROKEN,
        "gross_fault": "Column {column} {change} in nearly all rows, of whatever kind."
        + _BROKEN
        + "[ The same goes for {other_columns:20}.]",
        "fault": "Column {column} {change} in nearly all rows of several known classes." + _BROKEN,
        "class_or_fault": "Column {column} {change}, and otherwise the batch looks like one known class. That is "
        "either a new class or a broken sensor, and the rows were taken as they are. If it is the sensor, undo this "
        "period first.",
    },
    "schema": {
        "extra": "Ignored, as not among the columns of the first fit: {columns}.",
        "no_row_ids": "The column of row ids, {columns}, is absent, so these rows are known by position alone.",
        "reused_ids": "Ids such as {ids} were used before for quite other rows. Both are kept, and in labels an id "
        "means the latest. `row_id` should be a column whose values never repeat.",
        "clocks": "Left out of the selection as row numbers, ids or timestamps: {columns:50}. Name a column in `keep` "
        "to select it all the same, or in `ignore` to silence this.",
        "label_copies": "Left out as a copy of the label: {columns}. Name a column in `keep` if it is known before the "
        "label is, or in `ignore` to silence this.",
        "near_copies": "The label is all but restated by {columns}, which may be honest. Name such a column in "
        "`ignore` if it is known only once the label is, and else in `keep`.",
        "codes": "Column {columns} holds {codes}, far from its other values and in no class of its own. That is read "
        "as a missing value from now on.[ If that is a real value, name the column in `{argument}`.]",
        "harmless": "Column {columns} has {what} in {n:row} of several known classes, which is not taken for a sign of "
        "a new class.",
        "footers": "Left out as a footer, with totals or next to no values: {rows}.",
        "own_summary": "{source} was shared from this knowledge base, so it adds nothing.",
        "older_summary": "{source} is of step {theirs}, but step {step} of {site!r} is absorbed already, so it was "
        "left out." + _TWO_SITES,
        "twin_summary": "{source} replaces the summary of step {step} of {site!r}." + _TWO_SITES,
        "summary_has_more": "Left out of {source}, since this knowledge base has no such column: {columns:50}.",
        "summary_lacks": "{source} lacks {columns:50}, so its classes are known by the other columns alone.",
        "unlike_columns": "The values of {columns:50} in {source} are unlike those here. Check that a name stands for "
        "one thing at both sites, in one unit.",
    },
    "labels": {
        "unlabelled": "Left out for lack of a label: {n:row}. Such rows can be sent as a later batch.",
        "one_class": "There is only 1 class, so there is nothing to tell apart until another appears.",
        "many_classes": "There are {n:class} with under two rows each on average. Check that the labels are classes, "
        "and not ids or measurements.",
        "lookalikes": "The labels {labels} look alike, but are different classes.",
        "near_miss": "The label {label!r} is a class of its own, but looks like {meant!r}.",
        "respelled": "The label {label!r} was read as {0}.",
        "no_answer": "{label!r} stands for no answer, so it labels nothing.",
        "contradicted": "Most rows labelled {0} look like {1}.",
        "swapped_names": "Most rows labelled {0} look like {1}, and the other way round. The two names may be swapped.",
        "held_back": "The label {label!r} of row {row!r} was held back: {why}. To insist, give it again.",
        "not_stored": "Not stored, so left without a label: {n:row}[, {keys:20}]. {remedy}",
        "like_class": "{0}, from {source}, looks like {1}.",
        "unlike_class": "{0} in {source} is unlike {0} here in {columns}, but joined it. If they are two things, "
        "rename one first.",
    },
    "selection": {
        "guess": "{outcome}, since none tells the classes apart. Check that the labels match the rows.",
        "small_sample": "A `sample_size` of {size:,} keeps about {n:row} of each class, too few to learn it from, so "
        "accuracy will fall. Give {least:,} or more.",
        "many_alarms": "An `alarm_rate` of {rate:g} has that share of the known rows called unknown.",
        "over_budget": "{budget} holds back {columns}, which the classes need to be told apart.",
        "no_room": "{budget} holds back {wanted:20}, with which {0} would gain {gain:point} of recall. No selected "
        "column can be spared for it.",
    },
}

TOPICS = {
    topic: (kind, table is NEWS, sentence)
    for table in (NEWS, WARNINGS)
    for kind, sentences in table.items()
    for topic, sentence in sentences.items()
}
"""By topic: the finding's kind, whether it is news, and its sentence."""

COLUMN_FACTS = {"came", "went", "cut", "wanted", "broken"}
"""The facts that are lists of columns, and so follow a renaming."""


class _Speller(Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        if isinstance(value, list):
            return listing(value, int(spec or 10))
        if spec == "grade":
            return sureness(value)
        return counted(value, spec) if spec[1:2].isalpha() else format(value, spec)


def worded(topic: str, classes: Sequence[object], columns: list[str], facts: Mapping[str, Any]) -> str:
    quoted = [listing([name]) for name in classes]
    fields = {"classes": list(classes), "others": list(classes[1:]), "columns": columns, **facts}
    fields |= {"column": columns[:1], "other_columns": columns[1:]}
    text, fields = "", {name: value for name, value in fields.items() if value is not None and value != []}
    for place, clause in enumerate(re.split(r"[][]", TOPICS[topic][2])):
        try:
            text += _Speller().vformat(clause, quoted, fields)
        except LookupError:
            if place % 2 == 0:
                raise
    return text

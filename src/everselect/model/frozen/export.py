"""Putting the file together, and trying it on the stored rows."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, as_text
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import rank_in_group
from everselect.knowledge.schema import Schema
from everselect.model.classifier import Classifier
from everselect.model.frozen.graph import Graph
from everselect.model.frozen.novelty import Reach, add_border
from everselect.model.frozen.votes import add_classifier
from everselect.model.impute import completed
from everselect.model.predictor import Predictor
from everselect.model.safe_balls import common_categories, different_rows, safe_balls
from everselect.model.trial import cause_and_remedy, shortfall
from everselect.wording import listing

_OUTPUTS = ("label", "probabilities", "novelty")
_TRIED_ROWS = 2000
_TOLERANCE = 0.03  # Of mean recall, on top of the rate of false alarms.


def freeze(
    kb: KnowledgeBase,
    predictor_without: Callable[[list[int]], Predictor],
    order: Sequence[int],
    min_rows: int,
    alarm_rate: float,
) -> tuple[bytes, list[Finding]]:
    """Return the file, and warnings. `order` is that of the classes."""
    columns = [j for j in kb.selected if kb.schema.columns[j].kind in ("number", "category")]
    if not columns:
        raise InputError("No column is selected that the classifier reads, so there is no model to freeze.")
    absent, rows = [j for j in kb.schema.read if j not in kb.selected], different_rows(kb.schema, kb.sample)
    balls, categories = safe_balls(kb, rows, columns, min_rows), common_categories(kb.schema, rows, columns, min_rows)
    (inputs, findings), covered = _inputs(kb, columns), [ball.label for ball in balls]
    if small := [item.name for item in kb.classes.items if item.id not in covered]:
        message = f"For lack of {min_rows} clearly different rows, the frozen model may call these classes unknown"
        findings.append(Finding("labels", f"{message}: {listing(small, 50)}.", small))
    predictor, classifier = predictor_without(absent), Classifier.of_selection(kb)
    answer = partial(_answer, predictor, columns)

    known = completed(kb, kb.sample.take(np.isin(kb.sample.labels, covered)))
    reach = Reach(balls, columns, categories)
    reach.calibrate(known, answer, alarm_rate, kb.seed)
    graph = Graph(classifier.schema, inputs, [j for j in columns if j not in categories], categories)
    ids = classifier.ids[list(order)]
    labels = kb.classes.names(np.append(ids, UNKNOWN))
    labels = np.array([*map(as_text, labels)], object) if labels.dtype == object else labels
    odds = add_classifier(graph, classifier, np.asarray(order), kb.sample.values, reach.limits())
    choice, novelty = graph.ArgMax(odds, axis=1, keepdims=0), reach.add_to(graph)
    for border in predictor.borders:
        crossed = add_border(graph, kb.sample, border.ball, ids, choice)
        novelty = graph.Where(crossed, graph.Max(novelty, np.float64(1.01)), novelty)
    is_new = graph.Greater(graph.Cast(novelty, to=TensorProto.FLOAT, output="novelty"), np.float32(1))
    graph.Gather(labels, graph.Where(is_new, np.int64(len(ids)), choice), output="label")
    model = _serialised(graph, inputs, labels, {"step": kb.step, "min_rows": int(min_rows)})

    tried = known.take(rank_in_group(known.labels, known.priorities) < max(_TRIED_ROWS // len(ids), 20))
    ours = answer(tried.values[:, columns])
    id_of = dict(zip(labels.tolist(), [*ids, UNKNOWN], strict=True))
    alike = (ours != UNKNOWN) & (ours == [id_of[label] for label in _run(model, kb.schema, inputs, tried.values)])
    if loss := shortfall(kb, tried, ours != UNKNOWN, alike, _TOLERANCE + alarm_rate):
        cause = cause_and_remedy(kb, tried.take((ours != UNKNOWN) & ~alike), categories, min_rows)
        raise InputError(f"The frozen model was not written: against predict on the stored rows, {loss}. {cause}")
    return model, findings


def _inputs(kb: KnowledgeBase, columns: list[int]) -> tuple[dict[str, int], list[Finding]]:
    """Return the column behind each input's name, and warnings of those that could not keep theirs."""
    inputs: dict[str, int] = {}
    findings = []
    for j in columns:
        name = own = kb.schema.names[j]
        while name in (*_OUTPUTS, "") or name in inputs or (name != own and name in kb.selected_names):
            name += "_input"
        inputs[name] = j
        if name != own:
            message = f"An output has the name of the column {own!r}, so the model takes that as {name!r}."
            findings.append(Finding("schema", message, columns=[own]))
    return inputs, findings


def _answer(predictor: Predictor, columns: list[int], cells: Floats) -> Integers:
    """Return the class ids for rows that have only these columns. A wide table's rows are widened a few at a time."""
    width, ids = len(predictor.identifier.schema.columns), []
    for block in np.array_split(cells, 1 + len(cells) * width // 4_000_000):
        values = np.full((len(block), width), np.nan)
        values[:, columns] = block
        ids.append(predictor.answer(values)[0])
    return np.concatenate(ids)


def _serialised(graph: Graph, inputs: dict[str, int], labels: Array, facts: dict[str, Any]) -> bytes:
    *classes, unknown = labels.tolist()
    types = {name: TensorProto.STRING if j in graph.categories else TensorProto.DOUBLE for name, j in inputs.items()}
    given = [helper.make_tensor_value_info(name, kind, ["n", 1]) for name, kind in types.items()]
    results = [
        helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(labels.dtype), ["n"]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", len(classes)]),
        helper.make_tensor_value_info("novelty", TensorProto.FLOAT, ["n"]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "everselect", given, results, graph.constants),
        producer_name="everselect",
        ir_version=9,
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)],
    )
    columns = {name: graph.schema.names[j] for name, j in inputs.items()}
    facts = {"classes": classes, "unknown_label": unknown, **facts, "inputs": columns}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return bytes(model.SerializeToString())


def _run(model: bytes, schema: Schema, inputs: dict[str, int], values: Floats) -> Array:
    """Return the labels that the file gives these rows."""
    options, feed = onnxruntime.SessionOptions(), {}
    options.intra_op_num_threads = 1
    for name, j in inputs.items():
        column, feed[name] = schema.columns[j], values[:, [j]]
        if column.kind == "category":
            feed[name] = np.array([[column.shown(value) or ""] for value in values[:, j]], object)
    return np.asarray(onnxruntime.InferenceSession(model, options).run(["label"], feed)[0])

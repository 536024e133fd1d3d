"""Putting the file together: its inputs, its outputs and its metadata."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto, helper

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.findings import Finding
from everselect.model.classifier import Classifier
from everselect.model.frozen.graph import Graph
from everselect.model.frozen.novelty import Reach
from everselect.model.frozen.votes import add_classifier
from everselect.model.impute import completed
from everselect.model.predictor import Predictor
from everselect.model.safe_balls import common_categories, safe_balls
from everselect.wording import listing

_OUTPUTS = ("label", "probabilities", "novelty")


def freeze(
    kb: KnowledgeBase,
    predictor_without: Callable[[list[int]], Predictor],
    order: Sequence[int],
    min_rows: int,
    alarm_rate: float,
) -> tuple[bytes, list[Finding]]:
    """Return the file, and warnings. `order` is that of the classes."""
    schema, findings = kb.schema, []
    selected = [j for j in kb.selected if schema.columns[j].kind in ("number", "category")]
    if not selected:
        raise InputError("No column is selected that the classifier reads, so there is no model to freeze.")
    absent, balls = [j for j in schema.read if j not in kb.selected], safe_balls(schema, kb.sample, min_rows)
    predictor = predictor_without(absent)
    if small := [item.name for item in kb.classes.items if item.id not in {ball.label for ball in balls}]:
        message = f"For lack of {min_rows} clearly different rows, the frozen model may call these classes unknown"
        findings.append(Finding("labels", f"{message}: {listing(small, 50)}.", small))

    common = common_categories(schema, kb.sample, min_rows)
    categories = {j: common[j] for j in selected if j in common}
    numbers = [j for j in selected if j not in common]
    reach = Reach(schema, balls, numbers, categories)
    covered = kb.sample.take(np.isin(kb.sample.labels, [ball.label for ball in balls]))
    reach.calibrate(completed(kb, covered).values, predictor, alarm_rate, kb.seed)

    inputs: dict[str, int] = {}
    for j in selected:
        name = schema.names[j]
        while name in (*_OUTPUTS, "", *inputs) or (name != schema.names[j] and name in kb.selected_names):
            name += "_input"
        inputs[name] = j
        if name != schema.names[j]:
            message = f"An output has the name of the column {schema.names[j]!r}, so the model takes that as {name!r}."
            findings.append(Finding("schema", message, columns=[schema.names[j]]))
    graph, names = Graph(schema, inputs, numbers, categories), kb.classes.names(np.unique(kb.sample.labels))
    novelty = reach.add_to(graph)
    shares = add_classifier(graph, Classifier.of_selection(kb), np.asarray(order), *reach.limits())
    labels = np.append(names[list(order)], np.array([kb.classes.unknown_name], names.dtype))
    labels = np.array([*map(as_text, labels)], object) if labels.dtype == object else labels
    is_new = graph.Greater(novelty, np.float32(1))
    choice = graph.Where(is_new, np.int64(len(order)), graph.ArgMax(shares, axis=1, keepdims=0))
    graph.Gather(labels, choice, output="label")

    types = {name: TensorProto.STRING if j in categories else TensorProto.DOUBLE for name, j in inputs.items()}
    results = [
        helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(labels.dtype), ["n"]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", len(order)]),
        helper.make_tensor_value_info("novelty", TensorProto.FLOAT, ["n"]),
    ]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "everselect",
            [helper.make_tensor_value_info(name, kind, ["n", 1]) for name, kind in types.items()],
            results,
            graph.constants,
        ),
        producer_name="everselect",
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
    )
    *classes, unknown = labels.tolist()
    facts = {"classes": classes, "unknown_label": unknown, "step": kb.step, "min_rows": int(min_rows)}
    facts["inputs"] = {name: schema.names[j] for name, j in inputs.items()}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return bytes(model.SerializeToString()), findings

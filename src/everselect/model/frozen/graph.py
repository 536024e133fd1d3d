"""An ONNX graph as it is being built, with the nodes that read the user's cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any
from unicodedata import normalize

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from everselect.geometry.arrays import Array, Floats
from everselect.knowledge.schema import Schema, code

_GAPS = ("", "nan", "None", "<NA>")  # onnxruntime passes each cell of an array of objects through `str`.
_TRUTH = {"true": "True TRUE 1 1.0", "false": "False FALSE 0 0.0", "1": "True", "0": "False"}
_PADDING = r"[\t-\r\x1c-\x1f\x85\p{Z}]*"  # What `str.strip` removes, as RE2 spells it.


class Graph:
    """`graph.Add(a, b)` adds a node and returns the name of its result. An array becomes a constant.

    `numbers` has the number columns side by side, and `slots` each text's place among `slot_values`.
    """

    def __init__(
        self, schema: Schema, inputs: dict[str, int], numbers: list[int], categories: dict[int, list[str]]
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (name for n in count() if (name := f"everselect/{n}") not in inputs)
        self.schema, self.number_ids, self.categories = schema, numbers, categories
        cells = {j: name for name, j in inputs.items()}
        for j in numbers:
            codes = np.array(schema.columns[j].missing_codes)
            with np.errstate(over="ignore"):
                spellings = np.unique(np.append(codes, codes.astype(np.float32)))
            for value in spellings:
                cells[j] = self.Where(self.Equal(cells[j], value), np.float64(np.nan), cells[j])
        self.numbers = self.Concat(*(cells[j] for j in numbers), axis=1) if numbers else ""
        self.gaps = self.IsNaN(self.numbers) if numbers else ""
        self.slots = {j: self._slots(cells[j], texts, schema.columns[j].categories) for j, texts in categories.items()}

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*given: str | Array | np.generic, output: str = "", **attributes: Any) -> str:
            names = [item if isinstance(item, str) else self._constant(np.asarray(item)) for item in given]
            self.nodes.append(helper.make_node(operator, names, [output or next(self._names)], **attributes))
            return str(self.nodes[-1].output[0])

        return add

    def _constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return str(self.constants[-1].name)

    def _slots(self, cells: str, texts: list[str], known: Sequence[str]) -> str:
        """ONNX cannot strip a text before it looks it up, so each bit of the slot is told by a pattern."""
        slots = {text: 1 for text in _GAPS if text not in known}
        is_truth = set(known) <= {"true", "false"} or set(known) <= {"0", "1"}
        for slot, text in enumerate(texts, 2):
            others = [normalize("NFD", text), *(_TRUTH[text].split() if is_truth else ())]
            with suppress(ValueError):
                others.append(str(float(text)))
            slots |= {other: slot for other in others if other not in known} | {text.strip(): slot}
        powers, bits = 2 ** np.arange((len(texts) + 1).bit_length()), []
        for power in powers:
            choices = "|".join(re.escape(text) for text, slot in slots.items() if slot & power)
            bits.append(self.RegexFullMatch(cells, pattern=f"{_PADDING}(?:{choices}){_PADDING}"))
        return self.MatMul(self.Cast(self.Concat(*bits, axis=1), to=TensorProto.INT64), powers)


def slot_values(texts: list[str]) -> Floats:
    """The values of a category that is rare or was never seen, of a gap, and of the named categories."""
    return np.array([code(""), np.nan, *map(code, texts)])

"""The kinds of findings. They stand apart from NumPy, so that the command can list them in its help at once."""

from typing import Literal

FindingKind = Literal["new_class", "doubt", "new_feature", "swap", "drift", "sensor", "schema", "labels", "selection"]

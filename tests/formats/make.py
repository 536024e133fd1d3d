"""Write one knowledge base per method in the current format: `python -m formats.make [SUFFIX]`, from `tests/`.

Files that exist are left alone. Their worth is that an earlier version wrote them.
"""

import sys
from pathlib import Path

import polars as pl
from formats.stream import KNOWN, METHODS, NUMBERS, SECOND, THIRD, keyed, labels

from everselect import ContinualFeatureSelector
from everselect.knowledge.archive.disk import FORMAT

for method in METHODS:
    path = Path(__file__).with_name(f"{'-'.join([method, str(FORMAT), *sys.argv[1:]])}.kb")
    if path.exists():
        print(f"{path.name} exists")
        continue
    selector = ContinualFeatureSelector(
        method,
        ignore=["note"],
        group="run",
        row_id="key",
        ranges=dict.fromkeys(NUMBERS, (0, 12)),
        costs={("hum", "shake"): 3},
        alarm_rate=0.02,
        min_class_size=5,
        random_state=7,
    )
    selector.fit(keyed(KNOWN, 0), labels(KNOWN))
    selector.partial_fit(keyed(SECOND, 1), labels(SECOND)).label({"1-90": "leak", "1-91": "leak", "1-92": "leak"})
    selector.partial_fit(keyed(THIRD, 2), labels(THIRD)).reject("new-2").rename_column("flow", "throughput")
    last = keyed(KNOWN, 3).rename({"flow": "throughput"}).with_columns(oil=pl.col("hum").reverse())
    selector.partial_fit(last, labels(KNOWN), add="oil").retire("damp").save(path)
    print(f"{path.name} written")

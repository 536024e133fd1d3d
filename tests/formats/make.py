"""Write one knowledge base per method in the current format: `python -m formats.make`, from `tests/`.

Files that exist are left alone. Their worth is that an earlier version wrote them.
"""

from pathlib import Path

from formats.stream import KNOWN, METHODS, NUMBERS, SECOND, THIRD, labels, table

from everselect import ContinualFeatureSelector
from everselect.archive.container import FORMAT

for method in METHODS:
    path = Path(__file__).with_name(f"{method}-{FORMAT}.kb")
    if path.exists():
        print(f"{path.name} exists")
        continue
    ranges = dict.fromkeys(NUMBERS, (0, 12))
    selector = ContinualFeatureSelector(
        method, max_features=6, ignore=["note"], ranges=ranges, tolerance=0.002, sample_size=1000, random_state=7
    )
    selector.fit(table(KNOWN, 0), labels(KNOWN))
    selector.partial_fit(table(SECOND, 1), labels(SECOND)).rename("new-1", "leak")
    selector.partial_fit(table(THIRD, 2), labels(THIRD)).save(path)
    print(f"{path.name} written")

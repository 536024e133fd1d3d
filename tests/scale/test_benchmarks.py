"""The benchmarks' parts, at sizes that say nothing about speed."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

SMALL = """
from benchmarks import __main__, product
product.N_ROWS = 5000
__main__.main(["product", "refit"])
"""


def test_the_benchmarks_print_a_table_and_skip_absent_data():
    run = subprocess.run([sys.executable, "-c", SMALL], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "| nearest ball over the product |" in run.stdout
    assert "found 3 of 3 classes" in run.stdout
    assert "Skipped letter" in run.stderr

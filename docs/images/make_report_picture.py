"""Remake report.png, the top of the demo's report, and labelling.png. Needs `chromium` on PATH."""

import contextlib
import io
import runpy
import shutil
import tempfile
from pathlib import Path

import polars as pl
from PIL import Image
from playwright.sync_api import sync_playwright

from everselect import ContinualFeatureSelector
from everselect.cli.replay import demo
from everselect.report import write_report

HERE = Path(__file__).resolve().parent


def save(shot, name):
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(
        HERE / name, optimize=True
    )


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
    demo.main(["-o", "demo.html"], standalone_mode=False)
    runpy.run_path(str(HERE.parents[1] / "examples" / "plant.py"))
    history, week = (pl.read_csv(f"{name}.csv").drop("day") for name in ("history", "week-01"))
    selector = ContinualFeatureSelector().fit(history.drop("state"), history["state"]).partial_fit(week)
    write_report(selector, "plant.html", kb_path="plant.kb")

    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1080, "height": 700}, device_scale_factor=1.5)
    page.goto(Path(folder, "demo.html").as_uri())
    table = page.locator(".es-table").first.bounding_box()
    top = {"x": 0, "y": 0, "width": 1080, "height": table["y"] + table["height"] + 4}
    save(page.screenshot(clip=top, full_page=True), "report.png")
    page.goto(Path(folder, "plant.html").as_uri())
    cards, first = page.locator(".es-questions").bounding_box(), page.locator(".es-question").first.bounding_box()
    save(page.screenshot(clip=cards | {"height": first["height"]}, full_page=True), "labelling.png")

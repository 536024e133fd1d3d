"""Remake report.png, the top of the demo's report. Needs `chromium` on PATH."""

import os
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from everselect.cli.replay import demo

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
FLAGS += " disable-sync hide-scrollbars force-device-scale-factor=1.5 window-size=1080,900"
FLAGS += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)

with tempfile.TemporaryDirectory() as folder:
    page, shot = Path(folder, "demo.html"), Path(folder, "shot.png")
    demo.main(["-o", str(page)], standalone_mode=False)
    flags = [*FLAGS.split(), f"user-data-dir={folder}/profile", f"screenshot={shot}"]
    subprocess.run(["chromium", *(f"--{flag}" for flag in flags), page.as_uri()], check=True, capture_output=True)
    top = Image.open(shot).convert("RGB").crop((0, 0, 1620, 1040))
    top.quantize(128, Image.Quantize.FASTOCTREE).save(Path(__file__).with_name("report.png"), optimize=True)

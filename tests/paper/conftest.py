import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from everselect.experiments.datasets import SOURCES


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """The folder of a local server that stands in for every publisher, with an empty download cache."""
    folder = tmp_path / "published"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        for name, source in SOURCES.items():
            monkeypatch.setitem(SOURCES, name, replace(source, url=f"http://127.0.0.1:{server.server_port}/{name}.zip"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield folder
        server.shutdown()

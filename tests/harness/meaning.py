"""The real embedding model. Run as a module, this downloads it as `ccwatch sync --embed` does."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from harness.box import is_running
from watchd.index.semantic.model import Model, download_model
from watchd.settings.paths import Home

DOWNLOADS = Home(Path(__file__).resolve().parents[2] / ".downloads")
MODEL = Model.of(DOWNLOADS)
#: ONNX Runtime has no wheel for 3.15. The `dev` extra has the same condition.
HAS_RUNTIME = sys.version_info < (3, 15)


def use_model(box, folder=MODEL.folder, **settings):
    assert MODEL.stamp(), "The embedding model is missing. Run `make model`."
    settings = {"embedding_model": str(folder), **settings}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
    box.state.mkdir(mode=0o700, exist_ok=True)
    (box.state / "config.toml").write_text("".join(["[index]\n", *lines]))


def model_processes(box):
    """Those that hold a model for this home, and no others."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            ending = process.cmdline()[-2:]
            if ending == ["watchd.index.semantic.worker", str(box.state)] and is_running(process):
                found.append(process)
    return found


if __name__ == "__main__" and HAS_RUNTIME:
    download_model(DOWNLOADS, print)

"""Writes this version's folder in `versions/`: `make fixtures`."""

import gzip
import subprocess
import sys
from pathlib import Path

from harness.postgres import Postgres
from release.history import History
from release.kept import Kept, ask, empty_stage
from release.kept_hub import keep_hub
from release.kept_vectors import keep_vectors
from release.surface import ROOT, surface

from watchd import __version__


def keep(kept):
    kept.folder.mkdir(parents=True, exist_ok=True)
    with empty_stage() as box:
        (history := History(box)).make()
        box.end_background()
        history.outlast_expiry()
        kept.pack()
    with kept.opened() as (box, _):
        answers = ask(box, history.questions)
    wrong = [
        f"Expected exit {code} and {texts}: {answer}"
        for answer, (code, texts) in zip(answers, history.expected, strict=True)
        if answer["exit"] != code or not all(text in str(answer["result"]) for text in texts)
    ]
    assert not wrong, "\n".join(wrong)

    kept.write("cursors", history.cursors)
    kept.write("answers", [each if each["exact"] else each | {"result": None} for each in answers])
    # The home's sessions have ended lately only for a few minutes.
    lasting = (line for line in surface(answers) if not line.startswith("field ps: .ended"))
    kept.surface.write_text("".join(f"{line}\n" for line in sorted(lasting)))
    with Postgres() as postgres:
        keep_hub(kept, postgres)
    keep_vectors(kept.vectors)
    _check_for_paths(kept)


def _check_for_paths(kept):
    for file in kept.folder.iterdir():
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for path in (ROOT, sys.prefix, Path.home()):
            assert f"{path}/".encode() not in content, f"{file} holds the path {path}"


if __name__ == "__main__":
    if subprocess.check_output(["git", "tag", "--list", f"v{__version__}"], cwd=ROOT):
        sys.exit(f"{__version__} is released, so its folder stays. Raise the version first.")
    keep(Kept(__version__))

"""Which model is meant, and whether it can be used. Standard library only."""

import os
import re
import zlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.settings.config import Settings
from watchd.settings.paths import Home

TOKENIZER, WEIGHTS = "tokenizer.json", "onnx/model.onnx"
#: Of the default model, on one core of a slow machine.
CHARACTERS_A_SECOND = 7_000

_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


class Model(NamedTuple):
    """The embedding model that the settings name, and its folder."""

    name: str
    folder: Path
    is_local: bool

    @classmethod
    def of(cls, home: Home) -> Self:
        name = Settings.load(home).embedding_model
        if os.path.isabs(folder := os.path.expanduser(name)):
            return cls(name, Path(folder), is_local=True)
        if not _HUB_NAME.fullmatch(name):
            raise InvalidArgument(
                f"index.embedding_model in {home.config} is {quoted(name)}. Write OWNER/NAME for "
                "a model on Hugging Face, or a folder's path that starts with / or ~."
            )
        return cls(name, home.models / name, is_local=False)

    @property
    def tokenizer(self) -> Path:
        return self.folder / TOKENIZER

    @property
    def weights(self) -> Path:
        flat = self.folder / os.path.basename(WEIGHTS)
        return flat if os.path.isfile(flat) else self.folder / WEIGHTS

    def stamp(self) -> str | None:
        """Quick to take, and changes whenever the files may have. None if one is missing."""
        with suppress(OSError):
            files = os.stat(self.tokenizer), os.stat(self.weights)
            return " ".join(f"{x.st_ino}:{x.st_size}:{x.st_mtime_ns}" for x in files)
        return None

    def checksum(self) -> int:
        """Tells a model that was only moved or fetched again from another one."""
        total = 0
        for path in (self.tokenizer, self.weights):
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    total = zlib.crc32(block, total)
        return total

    def require_stamp(self) -> str:
        check_extra()
        if stamp := self.stamp():
            return stamp
        if self.is_local:
            raise Unavailable(
                f"{self.folder} lacks {TOKENIZER} or {WEIGHTS}, which search by meaning needs. "
                "Put them there, or correct index.embedding_model in config.toml."
            )
        raise Unavailable(
            f"Search by meaning needs the model {self.name}. Run `ccwatch sync --embed` to get it."
        )

    def unusable(self, error: Exception) -> Unavailable:
        cure = (
            "Put a sentence-embedding model in ONNX form there"
            if self.is_local
            else "Delete that folder and run `ccwatch sync --embed`"
        )
        return Unavailable(
            f"The model in {self.folder} does not work: {quoted(error, 200)}. "
            f"{cure}, or change index.embedding_model in config.toml."
        )


def check_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise Unavailable(
            "Search by meaning needs the `semantic` extra, and Python 3.14 or older. Install "
            "ccwatch again (`uv tool install --force --python 3.14 '.[semantic]'` in a clone), "
            "then run `ccwatch daemon stop` and `ccwatch sync --embed`."
        )


def is_on(home: Home) -> bool:
    """The file that says so lies outside the database, so that it outlasts a salvage."""
    return os.path.exists(home.embedding_mark)


def format_eta(seconds: float) -> str:
    if seconds < 90:
        return "about a minute" if seconds > 45 else "under a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"

"""Which model is meant, whether it can be used, and fetching it."""

import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Self

from watchd.errors import InvalidArgument, Unavailable, quoted
from watchd.settings.config import Settings
from watchd.settings.paths import Home

TOKENIZER, WEIGHTS = "tokenizer.json", "onnx/model.onnx"

_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_DEFAULT_MEGABYTES = 90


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
            "ccwatch again (`uv tool install --force --python 3.13 '.[semantic]'` in a clone), "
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


def download_model(home: Home, say: Callable[[str], None]) -> None:
    """If it is missing. A command does it: the daemon lacks the user's proxy and certificates."""
    check_extra()
    model = Model.of(home)
    if model.is_local or model.stamp():
        return
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # The client reads both as it is imported.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import constants, hf_hub_download

    size = f" ({_DEFAULT_MEGABYTES} MB)" if model.name == Settings().embedding_model else ""
    say(
        f"Downloading {model.name}{size} from {constants.ENDPOINT} to {model.folder}. "
        "It runs on this machine, and no text is sent anywhere."
    )
    try:
        home.create()
        for name in (TOKENIZER, WEIGHTS):  # Each appears whole or not at all.
            hf_hub_download(model.name, name, local_dir=model.folder)
    except Exception as error:  # The client lets through those of the libraries below it.
        raise Unavailable(
            f"Cannot download {model.name}: {quoted(error, 300)}. Check the network, the disk, and "
            f"that the model has {TOKENIZER} and {WEIGHTS}, and run this again. To do without a "
            "download, name a folder that has both as index.embedding_model in config.toml."
        ) from None

"""Fetching a model. A command does it, since the daemon lacks the user's proxy and certificates."""

import os
from collections.abc import Callable

from watchd.errors import Unavailable, quoted
from watchd.index.semantic.model import TOKENIZER, WEIGHTS, Model, check_extra
from watchd.settings.config import Settings
from watchd.settings.paths import Home

_DEFAULT_MEGABYTES = 90


def download_model(home: Home, say: Callable[[str], None]) -> None:
    """Does nothing if the model is there."""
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

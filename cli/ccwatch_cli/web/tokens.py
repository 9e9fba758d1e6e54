"""The secret that every request needs."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from ccwatch_cli.output import say
from watchd.errors import InvalidArgument, Unavailable
from watchd.settings.paths import Home
from watchd.system import kernel

_FORM = re.compile(r"[!-~]+")
_STRONG_CHARACTERS = 16


def read_environment() -> str | None:
    if not (token := os.environ.get("CCWATCH_TOKEN", "").strip()):
        return None
    if not _FORM.fullmatch(token):
        raise InvalidArgument(
            "CCWATCH_TOKEN cannot travel in a header. Use printable ASCII with no spaces."
        )
    if len(token) < _STRONG_CHARACTERS:
        say("warning: CCWATCH_TOKEN is short enough to guess. Use a longer one.", error=True)
    return token


def load_or_create(home: Home, path: Path) -> str:
    """If two servers start at once, both get the token that was stored first."""
    try:
        if not path.exists():
            home.create()
            with tempfile.NamedTemporaryFile("w", dir=home.path) as draft:  # Its mode is 0600.
                print(secrets.token_urlsafe(32), file=draft, flush=True)
                kernel.sync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        token = path.read_text(errors="replace").strip()
    except OSError as error:
        raise Unavailable(
            f"Cannot keep a token in {path}: {error.strerror}. Set CCWATCH_TOKEN instead."
        ) from None
    if not re.fullmatch(rf"[\w-]{{{_STRONG_CHARACTERS},}}", token, re.ASCII):
        raise InvalidArgument(f"{path} holds no usable token. Delete it to have a new one made.")
    return token

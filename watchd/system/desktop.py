"""Raising a notification on the user's desktop."""

import os
import shutil
import subprocess
from html import escape

from watchd.system import kernel

_PATIENCE_SECONDS = 15.0
# The texts are the script's arguments, so AppleScript never parses them.
_APPLE_SCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)


class NotifierError(Exception):
    """The system's notifier is absent, or has failed. The text says what to do about it."""


class DesktopNotifier:
    """`notify-send` on Linux, and `osascript` on macOS. It raises if that is not installed."""

    def __init__(self) -> None:
        self._is_mac = kernel.PLATFORM == "darwin"
        self._program = "osascript" if self._is_mac else "notify-send"
        if not shutil.which(self._program):
            remedy = (
                "Add /usr/bin to it."
                if self._is_mac
                else "Install it: the package is libnotify-bin, or else libnotify."
            )
            raise NotifierError(f"There is no `{self._program}` on your PATH. {remedy}")

    def show(self, title: str, body: str) -> None:
        """Both are shown as they are. Neither may hold NUL."""
        if self._is_mac:
            options = [word for line in _APPLE_SCRIPT for word in ("-e", line)]
            environment = None
        else:
            options = ["--app-name=ccwatch"]
            # notify-send reads backslash escapes in the body, and then the desktop reads markup.
            body = escape(body, quote=False).replace("\\", "\\\\")
            # In another locale it refuses text that is not ASCII.
            environment = os.environ | {"LC_ALL": "C.UTF-8"}
        texts = (text.encode(errors="replace") for text in (title, body))
        try:
            done = subprocess.run(
                [self._program, *options, "--", *texts],
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise self._failure("it gave no answer") from None
        except OSError as error:
            raise self._failure(str(error)) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[:300]
            raise self._failure(said or f"it exited with {done.returncode}")

    def _failure(self, why: str) -> NotifierError:
        return NotifierError(
            f"`{self._program}` raised no notification: {why.removesuffix('.')}. "
            "Run this in a terminal on your desktop, and not over SSH."
        )

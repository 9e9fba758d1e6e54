"""What file managers leave in any folder that they show."""

import os

_NAMES = (".DS_Store", "._", ".directory", "Thumbs.db", "desktop.ini")


def is_litter(path: str) -> bool:
    """On some disks Finder puts a ``._NAME`` beside each file, so it has that file's suffix."""
    return os.path.basename(path).startswith(_NAMES)

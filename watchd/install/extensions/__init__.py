"""The JavaScript that runs inside an agent. specs/presence.md says what it does."""

import json
from importlib.resources import files


def extension_text(source: str | tuple[str, ...], program: str, home: str | None) -> str:
    """One file that needs no other, since agents load every file of a folder as an extension.

    ``source`` names the agent's own parts. ``home`` is the state folder, if that is not the usual.
    """
    names = "presence.js", *([source] if isinstance(source, str) else source)
    code = "\n".join(files(__name__).joinpath(name).read_text("utf-8") for name in names)
    return (
        "// Written by `ccwatch install`. `ccwatch uninstall` removes it, unless it is edited.\n"
        f"const CCWATCH = {json.dumps({'program': program, 'home': home})};\n\n{code}"
    )

"""A private copy of ccwatch, which can be upgraded in place and whose clock can be moved."""

import os
import re
import shutil
import struct
import sys
import sysconfig
import venv
from pathlib import Path

import click

import watchd

_PACKAGES = ("cli/ccwatch_cli", "mcp_server/ccwatch_mcp", "watchd")


class Installation:
    protocol_changes = 0

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self._folder = folder
        self._site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        for package in _PACKAGES:
            shutil.copytree(
                Path(watchd.__file__).parents[1] / package, self._site / Path(package).name
            )
        shutil.copy(Path(__file__).with_name("movable_clock.py"), self._site)
        libraries = Path(click.__file__).parents[1]
        lines = [str(libraries), "import movable_clock"]
        if mac := sys.modules.get("simulated_mac.system"):  # The copy is to see a Mac as well.
            (self._site / "simulated_mac").symlink_to(Path(mac.__file__).parent)
            lines.append("import simulated_mac; simulated_mac.install()")
        (self._site / "campaign.pth").write_text("\n".join([*lines, ""]))
        (folder / "clock").touch()
        self.set_clock(0.0)
        self.program = (str(folder / "bin/python"), "-P", "-m", "ccwatch_cli")

    def set_clock(self, offset):
        self.clock_offset = offset
        with (self._folder / "clock").open("r+b") as clock:
            clock.write(struct.pack("d", offset))

    def upgrade(self, *, new_protocol):
        if new_protocol:
            self._raise("util/wire", r"(?<=PROTOCOL = )\d+")
            self.protocol_changes += 1
        self.version = self._raise("version", r'(?<=__version__ = ")\d+').split('"')[-2]

    def _raise(self, module, number):
        path = self._site / "watchd" / f"{module}.py"
        text, found = re.subn(number, lambda old: str(int(old[0]) + 1), path.read_text())
        assert found == 1
        (new := path.with_suffix(".new")).write_text(text)
        later = path.stat().st_mtime + 1  # Cached bytecode goes by whole seconds.
        os.utime(new, (later, later))
        new.replace(path)
        return text

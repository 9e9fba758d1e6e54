"""A stand-in for `claude` that is a real program, with a transcript and a registry entry.

Its last argument is its prompt, or with none its input is. It answers once the file that the prompt
names with `after:FILE` exists. With `stubborn` it ignores SIGTERM, and starts a command.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from harness.actors import ClaudeActor

is_headless = "-p" in sys.argv
prompt = sys.stdin.read() if sys.argv[-1] == "-p" else sys.argv[-1]
if "stubborn" in prompt:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "3600"])
session = ClaudeActor(SimpleNamespace(home=Path.home(), cwd=Path.cwd()), headless=is_headless)
session.held_by(os.getpid(), "busy", **({"entrypoint": "sdk-cli"} if is_headless else {}))
session.prompt(prompt)
for path in re.findall(r"after:(\S+)", prompt):
    while not os.path.exists(path):
        time.sleep(0.02)
session.finish(f"Did: {prompt}")
print(f"Did: {prompt}", flush=True)
if is_headless:
    session.entry_path.unlink()
else:
    session.announce("idle")
    time.sleep(3600)

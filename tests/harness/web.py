"""A running ``ccwatch serve``, and Chromium to look at it with."""

import re
import shutil
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from harness.box import CCWATCH, PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Reply(NamedTuple):
    status: int
    headers: object
    text: str


class Site:
    def __init__(self, box, *options, env=None, program=(CCWATCH,)):
        self.command = box.start("serve", "--port", "0", *options, env=env, program=program)
        self.first_line = self.command.line()
        assert self.first_line, self.command.process.stderr.read().decode()
        self.port = int(re.search(r":(\d+)/", self.first_line)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = (env or {}).get("CCWATCH_TOKEN") or self.first_line.split("=")[-1].strip()
        self.bearer = {"Authorization": f"Bearer {self.token}"}

    def request(self, method, path, headers, body=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())

    def get(self, path):
        return self.request("GET", path, self.bearer)

    def link(self, path="/"):
        return f"{self.url}{path}{'&' if '?' in path else '?'}token={self.token}"


@contextmanager
def chromium(home):
    from playwright.sync_api import sync_playwright

    # Playwright turns off background networking. No name resolves, either.
    arguments = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=CHROMIUM, args=arguments, env=env)
        ) as it,
    ):
        yield it

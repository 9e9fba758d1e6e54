"""Stands in for OpenCode 2's shared server: a process with the database open, and its HTTP API."""

import json
import sys

PASSWORD = "the-servers-password"
#: It answers each route from a file, and notes each request.
_PROGRAM = """
import base64, http.server, json, os, sys
home, password = os.environ["HOME"], os.environ["PASSWORD"]
held = open(os.environ["HELD"], "a")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        given = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        with open(f"{home}/routes.json") as file:
            data = json.load(file).get(self.path.partition("?")[0].removeprefix("/api/"), [])
        with open(f"{home}/requests", "a") as file:
            print(self.command, self.path, file=file)
        self.send_response(200 if given == f"opencode:{password}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())
    do_POST = do_GET
    def log_message(self, *_):
        pass
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
if "--service" in sys.argv:
    os.makedirs(f"{home}/.local/state/opencode", exist_ok=True)
    url = f"http://127.0.0.1:{server.server_port}"
    with open(f"{home}/.local/state/opencode/service.json", "w") as file:
        json.dump({"url": url, "pid": os.getpid(), "password": password}, file)
print(flush=True)
server.serve_forever()
"""


class Programs:
    def __init__(self, box, store):
        self._box, self._store, self._routes = box, store, {}
        self._program = box.home / "opencode"
        self._program.write_text(f"#!{sys.executable} -S{_PROGRAM}")
        self._program.chmod(0o755)
        self.answer()

    def answer(self, routes=()):
        self._routes.update(routes)
        (draft := self._box.home / "routes.tmp").write_text(json.dumps(self._routes))
        draft.rename(self._box.home / "routes.json")

    def server(self, flag="--service"):
        return self._start(self._store.path, "serve", flag)

    def terminal(self):
        (log := self._store.path.parent / "log").mkdir(exist_ok=True)
        return self._start(log / "opencode.log")

    def _start(self, held, *arguments):
        env = {"HELD": str(held), "PASSWORD": PASSWORD}
        started = self._box.start_program([str(self._program), *arguments], env=env)
        started.line()
        return started

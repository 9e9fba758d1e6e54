"""Styles and scripts. Their address changes with their content, so a browser may keep them."""

from hashlib import sha256
from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).with_name("static")
_CONTENT = b"".join(path.read_bytes() for path in sorted(_FOLDER.iterdir()) if path.is_file())

PREFIX = f"/static/{sha256(_CONTENT).hexdigest()[:10]}"


class Assets(StaticFiles):
    """Serves the folder `static`."""

    def __init__(self) -> None:
        super().__init__(directory=_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
        return response

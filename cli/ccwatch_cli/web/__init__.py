"""The web UI, and MCP over HTTP.

`server` listens, and `guard` checks each request's host, origin and token before `app` routes it.
A module of `pages` calls the service through `backend`, and `rendering` fills in its template.
Only the server makes HTML: the scripts in `static` keep a page fresh by fetching it again.
"""

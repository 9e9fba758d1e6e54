"""The MCP tools.

An agent starts `ccwatch serve-mcp`, which is only a relay: it passes lines to the daemon, where
``server`` runs the MCP SDK for all agents. Each tool builds a request of ``watchd.api`` from its
arguments, and adds advice on the next step to the result. ``http`` offers the same tools to
`ccwatch serve`.
"""

#: The key in a call's ``_meta`` under which the relay gives it an id and a time.
STAMP = "ccwatch/call"

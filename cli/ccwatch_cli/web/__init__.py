"""The web UI: pages rendered on the server, which a little JavaScript keeps fresh."""

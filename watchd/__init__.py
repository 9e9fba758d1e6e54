"""The engine of ccwatch and its daemon. It knows no screen and no MCP."""

__version__ = "0.2.0.dev1"

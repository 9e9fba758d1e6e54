"""Where ccwatch keeps its state, and what config.toml says. Standard library only.

``paths.Home`` names each file in the state folder. ``config.Settings`` is the parsed file, in which
a wrong or unknown key is an error that says what to write instead.
"""

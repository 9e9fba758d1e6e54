"""For an agent whose process is seen only through our extension, plugin or hook.

specs/presence.md gives the record that those write, and the socket at which they take prompts.
"""

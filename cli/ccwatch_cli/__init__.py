"""What people use: the shell commands, the terminal UI and the web UI.

``main`` is the entry point, and ``app`` imports a command's module only when it is called. A
command turns its options into a request of ``watchd.api``, sends it with ``wiring.call``, and
prints the typed result. An option that has the name of a request's field needs no other code.
Everything is printed through ``output``, which keeps a transcript's text from driving the terminal.
"""

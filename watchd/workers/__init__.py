"""Starting a worker, stopping a session, and going to its terminal. Everything here blocks.

All of it runs in the calling process, with that process's rights, and never in the daemon.
``launch`` starts the ``recorder``, directly or in one of the terminal's ``tabs``, and that starts
the worker and keeps its log. ``own_processes`` tells a session's processes from a shared server,
``stopping`` ends them, and ``panes`` finds where they are shown.
"""

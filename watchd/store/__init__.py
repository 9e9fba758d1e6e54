"""What ccwatch must not lose, in two SQLite files that any number of processes share.

``signals.db`` has the signals. ``state.db`` has the rest: its schema is in ``state``, and
``anchors``, ``bookmarks`` and ``wakes`` each use one of its tables. All go through
``StoreDatabase``. specs/stores.md describes the files.
"""

"""What ccwatch must not lose, in two SQLite files that any number of processes share.

``signals.db`` has the signals. ``state.db`` has the rest: its schema is in ``state``, and
``anchors``, ``bookmarks``, ``messages`` and ``wakes`` use its tables. All go through
``StoreDatabase``. ``exports`` and ``workers`` keep plain files. specs/stores.md has the formats.
"""

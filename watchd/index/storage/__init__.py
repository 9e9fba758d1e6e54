"""The index's SQLite file.

``schema`` has the tables and their rows as values, and ``database`` opens the file and takes the
write lock. Every write is a ``Change`` that ``writing`` commits. What was pruned is remembered in
``tombstones``, outside the file, and ``salvage`` rescues the prose from a damaged one.
"""

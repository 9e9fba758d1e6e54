"""Search by meaning.

Prose is queued in ``tables`` as it is written. ``Embedding`` has a worker cut it into passages and
store a vector for each. For a search, ``SemanticQuery`` asks a second worker for the nearest ones.

Only ``encoder``, ``matrix`` and ``worker`` import the `semantic` extra. The daemon imports none
of them: the model and the vectors are held by processes that end when idle.
"""

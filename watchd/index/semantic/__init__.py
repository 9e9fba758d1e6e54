"""Search by meaning.

Prose is queued in storage/vectors.py as it is written. ``Embedding`` has a worker cut it into
passages and store a vector for each. query/similarity.py asks a second worker for the nearest ones.

Only ``encoder``, ``matrix`` and ``worker`` import the `semantic` extra. The daemon imports none
of them: the model and the vectors are held by processes that end when idle.
"""

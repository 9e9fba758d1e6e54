"""Search by meaning.

Only ``encoder``, ``matrix``, ``worker`` and ``download`` need the `semantic` extra. The daemon
imports none of them: the model and the vectors are held by processes that end when idle.
"""

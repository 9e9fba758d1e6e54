"""Every operation's handler, and the dispatch to them.

The daemon runs one ``Service``, and so does a client that can reach no daemon. A call gets a
``Context``, which says who asks and where to look. It then goes to its handler: the method that
has the operation's name, takes the context and the request of ``watchd.api``, and returns the
typed result. A request with ``hub`` goes to the method of that name under ``hub/`` instead. On its
way out, every result, report and error passes through ``outgoing``, which masks it.

Handlers resolve names and join packages together. The work itself is done by ``watch``, ``index``,
``bookmarks``, ``wakes`` and ``hub``.
"""

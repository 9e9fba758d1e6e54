"""Several machines that share one PostgreSQL database. specs/hub.md has the design.

Each machine's daemon watches its own sessions with the code that local waits use, and stores their
events, status and prose in the database (``send``). A waiter elsewhere reads those rows, and asks
the session's machine over NOTIFY when they may be out of date (``read``). ``db`` has the
connections, and ``payloads`` the shapes of what is stored. The service enters through ``loader``,
so a machine that has joined no hub never imports psycopg.
"""

"""How a program reaches the engine: through the daemon, or else in its own process.

``connection`` speaks the socket's JSON, and starts a daemon if there is none. ``calls`` builds the
one client on that: it sends a typed request, repeats it if the daemon is lost, and runs the service
itself where there can be no daemon. ``async_calls`` is the same client for asyncio, and ``clients``
adds the method for each command that Python programs use.

``launch``, ``control`` and ``supervisor`` start, stop and restart the daemon. Every command loads
some of this package, so it imports only the standard library until it has to fall back.
"""

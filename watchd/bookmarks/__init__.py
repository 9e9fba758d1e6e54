"""Bookmarks: copies of a session's files that outlast the agent's own.

A save copies the files into the library (``saved_files``) as a numbered version with a manifest of
digests (``saved_version``). The bookmark's row in ``state.db`` names the version that counts, in
its column `edition`. Between saves, ``following`` appends what the session adds. ``restore`` gives
the files back to the agent, all or none of them (``atomic_add``), and overwrites nothing.
specs/stores.md has the layout.
"""

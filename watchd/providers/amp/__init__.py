"""Amp: the thread files of old versions, and copies of the threads on its server."""

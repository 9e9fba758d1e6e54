"""Prompting a session when its cursor has something to return, so that it can wait for free.

A wake is a row in state.db. The daemon runs one task for each that is open (`delivery`). The task
waits on the cursor, has the provider send a fixed prompt, and then looks for that prompt in the
transcript (`prompt`). It stores each step, so another daemon goes on without sending twice.
"""

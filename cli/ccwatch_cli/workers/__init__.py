"""The commands that start a worker, stop a session and go to its terminal."""

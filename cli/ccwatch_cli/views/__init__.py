"""What the shell, the web UI and the terminal UI show in the same way."""

"""What people use: the shell commands."""

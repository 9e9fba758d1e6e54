"""The commands that wait, signal and show live sessions."""

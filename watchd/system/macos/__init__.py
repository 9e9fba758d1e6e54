"""macOS: psutil, kqueue and ``fcntl``. It has run only in tests/simulated_mac."""

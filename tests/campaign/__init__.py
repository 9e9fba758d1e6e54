"""The fault campaign and the soak. docs/faults.md says how to run them."""

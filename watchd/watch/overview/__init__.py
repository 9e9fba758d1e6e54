"""All sessions at once, for `ps`, `tail` and the UIs."""

"""The index's file: its tables, how they are written, and how they are salvaged."""

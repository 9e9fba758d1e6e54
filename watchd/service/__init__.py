"""The one async API that every face calls."""

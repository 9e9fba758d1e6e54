"""The operations on bookmarks."""

"""Reading transcripts into the index."""

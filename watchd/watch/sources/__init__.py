"""What a wait reads: one `Source` for each target."""

"""From bytes to whole records: lines, damage, marks, compression, and noticing growth."""

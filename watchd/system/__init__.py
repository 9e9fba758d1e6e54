"""What the operating system says of processes, locks and sandboxes."""

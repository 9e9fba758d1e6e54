"""Linux: ``/proc``, inotify and pidfds."""

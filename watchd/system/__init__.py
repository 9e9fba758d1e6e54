"""What the operating system says of processes, locks, sandboxes and changes to files.

Each module tries Linux's own means first, such as ``/proc`` and inotify, and otherwise a portable
library. A sandbox or a container can hide a process, so one that is not seen may still be alive:
``processes.may_be_hidden`` tells.
"""

"""What a model is told of the arguments that several tools share, by the request field's name.

Some hosts send every tool's schema with every request, so these are shorter than the requests' own
descriptions. A limit is left to the error that names it, and a next step to the result's ``next``.
"""

SHARED = {
    "after": "ISO 8601, or an age: 2d",
    "before": "As after_date",
    "full": "Do not cut at 2 KiB",
    "host": "One hub machine",
    "hub": "All hub machines",
    "key": "Prevents duplicates",
    "limit": "How many",
    "message_id": "From a notice or result",
    "offset": "From next_offset",
    "project": "Path or name",
    "provider": "E.g. claude, codex",
    "session": "Id, title or self",
    "tag": "Only this tag",
}

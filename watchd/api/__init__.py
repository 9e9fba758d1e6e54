"""Every operation of ccwatch, declared once.

An operation is a frozen dataclass that derives from ``Request``. Its fields are the arguments,
with their descriptions and limits, and its type parameter is the result: a TypedDict that
describes the JSON that leaves ccwatch. The service's dispatch, the Python client's methods, the
MCP schemas and the reference all derive from these classes.

Every command imports some of this, so it uses only the standard library and is split by subject.
In a result, a time is ISO 8601 in UTC.
"""

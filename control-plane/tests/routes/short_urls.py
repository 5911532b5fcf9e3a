"""A hook for Schemathesis: the HTTP server refuses a URL of 64 KiB before the API sees it."""

import schemathesis

MAX_QUERY_BYTES = 60_000
ESCAPED = len("%00")


@schemathesis.hook
def filter_case(_, case):
    return ESCAPED * len(str(case.query).encode()) < MAX_QUERY_BYTES

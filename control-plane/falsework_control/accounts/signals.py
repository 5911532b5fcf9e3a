"""How accounts reaches the audit log, the event stream and mounts, which lie in apps above it."""

from django.dispatch import Signal

changed = Signal()
"""Sent by a resource, with the `verb` and `message` of its event."""

revoking = Signal()
"""Sent by a token just before it goes, unless its mounts are to stay."""

sign_in_decided = Signal()
"""Sent by the operation's name, with `request`, `name` and `problem` (None on success)."""

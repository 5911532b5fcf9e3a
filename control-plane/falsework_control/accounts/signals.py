"""How accounts reaches the audit log and the event stream, which lie in an app above it."""

from django.dispatch import Signal

changed = Signal()
"""Sent by a resource, with the `verb` and `message` of its event."""

sign_in_decided = Signal()
"""Sent by the operation's name, with `request`, `name` and `problem` (None on success)."""

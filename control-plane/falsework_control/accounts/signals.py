"""How accounts reaches the audit log, which lies in an app above it."""

from django.dispatch import Signal

sign_in_decided = Signal()
"""Sent by the operation's name, with `request`, `name` and `problem` (None on success)."""

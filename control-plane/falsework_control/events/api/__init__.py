"""The routes of events, the audit log and webhooks."""

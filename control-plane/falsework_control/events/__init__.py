"""What happened: timelines, the event stream, webhooks and the audit log."""

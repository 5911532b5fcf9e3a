"""Who may do what: projects, users, roles, tokens, quotas and usage."""

"""The routes of services, policies and denials."""

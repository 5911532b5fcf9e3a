"""Backup and restore of all that an installation holds, but its secrets."""

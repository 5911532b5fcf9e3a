"""The routes of views, mounts and file hosts."""

"""Views of branches, their mounts, and the host managers that serve them."""

"""What the `instance` commands do besides calling the API."""

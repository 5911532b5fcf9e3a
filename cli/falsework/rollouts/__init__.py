"""What the `rollout` commands do besides calling the API."""

"""What the `view` and `mount` commands share."""

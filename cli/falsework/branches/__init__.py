"""What the `branch` commands are made of."""

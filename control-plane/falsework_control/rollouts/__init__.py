"""Rollouts: one action on many instances, in waves, each of which must prove healthy."""

"""Writes a fleet that is too large to emulate straight into the control plane's database."""

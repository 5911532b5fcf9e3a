"""Attestation, with swtpm as the nodes' TPMs."""

"""Everything that knows about Ironic. `gateway` alone talks to it."""

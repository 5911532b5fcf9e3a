"""The parts of `bench store`."""

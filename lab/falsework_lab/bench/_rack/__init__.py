"""The parts of `bench fleet`."""

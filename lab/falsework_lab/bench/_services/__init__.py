"""The parts of `bench services`."""

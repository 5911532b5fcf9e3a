"""Volume keys, and the master key that they are stored under."""

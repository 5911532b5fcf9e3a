"""The parts of `falsework node`."""

"""One emulated server: its hardware, its firmware, its power supply and its BMC."""

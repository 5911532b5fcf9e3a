"""Recovery kits, and what can be done with one far from the control plane."""

"""The Falsework control plane."""

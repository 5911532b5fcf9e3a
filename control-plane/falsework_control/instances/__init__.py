"""Instances: an image on a node, from the request to the node's release."""

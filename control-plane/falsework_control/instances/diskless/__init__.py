"""Instances whose root is a view. They boot its kernel by network, and mount it by NFS."""

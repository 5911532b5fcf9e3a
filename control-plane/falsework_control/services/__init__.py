"""Service VMs, their clients, and the policies by which a file service judges those."""

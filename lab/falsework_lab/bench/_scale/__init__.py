"""The half of `bench scale` that runs inside the lab, where Ironic and the databases are."""

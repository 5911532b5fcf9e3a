"""Servers: their BMCs, their hardware, and their life between tenants."""

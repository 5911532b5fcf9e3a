"""Encrypted disks: the conversions between forms, their orders and reports, and recovery kits."""

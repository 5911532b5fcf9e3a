"""Instances' serial consoles: serial-over-LAN through Ironic, shared over WebSocket, and its log.

Ironic's console takes one client, so `falsework-serial` alone connects (`recorder`). It appends
what it reads to the log in PostgreSQL. Each WebSocket (`socket`) follows that log, and sends
keystrokes by way of Redis, so that they are never stored.
"""

import importlib

# Chooses threads over eventlet, as every one of Ironic's programs does first.
importlib.import_module("ironic.command")

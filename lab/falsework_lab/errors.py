"""The error that the lab shows to its user."""


class LabError(Exception):
    """Something that the user can act on; the message is a whole sentence."""

"""The errors a user can meet. Each message is one line that names the cause and the remedy."""


class DoortallyError(Exception):
    """The job failed. Commands print the message and exit with `status`."""

    status = 1


class UsageError(DoortallyError):
    """An argument, a configuration or an input file is wrong."""

    status = 2


class NoFaceError(DoortallyError):
    """A picture holds no face to make a template from."""

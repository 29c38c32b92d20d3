"""The package's one exception."""


class Error(RuntimeError):
    """A failure in the loader, the driver or the command. The message names the fix."""

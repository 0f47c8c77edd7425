"""Errors that users should expect. Each message names the cause and, where there is one, the remedy."""


class HybridmemError(Exception):
    """The work could not be done. The command line exits with 1."""


class InputError(HybridmemError, ValueError):
    """A file, flag, setting or model is not usable. The command line exits with 2."""

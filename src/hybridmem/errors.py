"""Errors that users should expect. Each message names the cause and, where there is one, the remedy."""


class HybridmemError(Exception):
    """The work could not be done. The command line exits with 1."""


class InputError(HybridmemError, ValueError):
    """A file, flag, setting or model is not usable. The command line exits with 2."""


class StaleError(HybridmemError):
    """The memory changed under some long work, whose result was therefore not kept."""


class DamageError(HybridmemError):
    """A memory's file is not as it was written."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"{fault} `hybridmem verify --rebuild` makes it again from the archive.")
        self.fault = fault


class AuditError(HybridmemError):
    """A sleep would have harmed the model, and was not kept."""

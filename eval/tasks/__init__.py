"""The tasks. `runner.find` finds each subclass of `protocol.Task` here."""

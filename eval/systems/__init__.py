"""The memory systems that a task compares. `runner.find` finds each subclass of `protocol.System` here."""

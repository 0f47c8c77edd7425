"""One module for each system. `runner.find` takes the subclass of `protocol.System` that it defines."""

"""One module for each task. `runner.find` takes the subclass of `protocol.Task` that it defines."""

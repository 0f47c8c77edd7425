"""Text in and out: conversations, the step loop that batches them, and `session.study`, which prepares for sleep."""

"""From what the weights say and what the archive holds, to an answer with its sources."""

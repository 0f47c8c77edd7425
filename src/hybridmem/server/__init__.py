"""An OpenAI-compatible server over a folder of memories. It needs the `server` extra."""

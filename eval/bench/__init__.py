"""Speed and memory: `hybridmem bench`."""

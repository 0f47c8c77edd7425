"""Presets, read through `importlib.resources`."""

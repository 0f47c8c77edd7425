"""Trains the weaver, and holds the chats that it and the tracker learn from."""

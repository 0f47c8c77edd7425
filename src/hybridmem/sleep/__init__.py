"""Consolidation: gate, promote, rehearse and audit. Nothing here touches a memory's files."""

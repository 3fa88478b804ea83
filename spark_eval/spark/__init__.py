"""Spark itself: the session and its settings, SQL text, files and paths, and its failures as our errors."""

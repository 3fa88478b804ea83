"""Sail, a Spark Connect server without Java: starting it, and doing as Spark does where it lacks something."""

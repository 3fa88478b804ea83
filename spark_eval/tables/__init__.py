"""The result tables: their columns, and how each is finished from the passes' results."""

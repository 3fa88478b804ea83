"""Stored results: folders and catalog tables, the commit of a run, and the runs that came before it."""

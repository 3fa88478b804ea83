"""From a source in the config, or a pandas table, to a DataFrame of the user's columns."""

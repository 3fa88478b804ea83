"""From the user's columns to the engine's rows. Nothing later sees a user's column name or type."""

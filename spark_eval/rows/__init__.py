"""From the user's columns to rows of one fixed schema. Nothing later sees a user's column."""

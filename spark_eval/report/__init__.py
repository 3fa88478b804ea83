"""What people read, built from the result tables alone: the terminal summary and the HTML page."""

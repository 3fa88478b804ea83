"""Named sums and a curve for each model and segment. `summarize` makes a summary, and `merge` joins several."""

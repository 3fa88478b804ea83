"""The distributed sort: rank statistics in, their records out. Its own words stay in this folder.

stream  one order of the rows, with the statistics that read it
lane    a stream in one slicing
range   about 260,000 rows of a lane, which one task sorts in its CPU's cache
block   one input task's rows for one range, as bytes, with their context: the weight before the range, and in all
tag     a row's segments in all small slicings, as one integer
rider   a small slicing that needs no lane, as it regroups the ranges of the overall one, or of a carrier
lump    the sums that stand for a block whose range holds no cut

A second order, as Spearman and DeLong's paired test need, is a second shuffle in which rows carry their first rank.
The last three words are shortcuts for up to 1,000 segments. The benchmark rows that need them are the scorecard and
eight slicings (tags, riders), and deciles (lumps).
"""

from spark_eval.summary.sort.rank import RankPass, columns_to_rank, rows_to_sample

__all__ = ["RankPass", "columns_to_rank", "rows_to_sample"]

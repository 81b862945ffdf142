"""`segment` and `refine` at any size: in memory where that serves, else tile by tile on Dask.

Dask is imported where a graph is built, so that work in memory neither needs nor waits for it.
"""

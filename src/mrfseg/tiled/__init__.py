"""Running a job tile by tile on Dask, for images that are lazy or do not fit in memory.

Dask is imported where a graph is built, so that work in memory neither needs nor waits for it.
"""

"""The native solver for Dask data, where a pass over the rows is what costs."""

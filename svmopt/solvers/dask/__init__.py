"""The native solver for Dask data, which makes as few passes over the rows as it can."""

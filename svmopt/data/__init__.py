"""The training data: input checks, kernels, and products with dense, sparse or Dask matrices."""

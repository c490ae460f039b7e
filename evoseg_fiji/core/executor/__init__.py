"""Serial, process and Dask execution behind one interface."""

"""Columns, and sources of rows that can be read many times: frames, Parquet and Dask."""

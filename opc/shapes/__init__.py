"""Dims, conditions, dtypes and tensor types. Nothing here knows xDSL."""

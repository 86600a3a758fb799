"""The Python interface: DataFrames in, and DataFrames out."""

"""Data with a row for each image: text tables, workbooks, DataFrames, Parquet and WebDataset."""

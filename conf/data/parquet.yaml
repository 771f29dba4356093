# Parquet files with the images inside, as Hugging Face's datasets writes them.
kind: parquet

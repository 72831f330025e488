"""Arrow and Parquet. Importing any module here imports pyarrow."""

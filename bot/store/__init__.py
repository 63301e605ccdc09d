"""Internal: the adapters for S3 and for a directory."""

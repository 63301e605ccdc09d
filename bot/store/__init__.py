"""Internal: staging and release stores, on S3 or in a directory."""

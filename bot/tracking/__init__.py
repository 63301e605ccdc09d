"""Internal: following a run to its verdict, showing its check, and starting follow-up runs."""

"""Internal: manifests, dependencies, index pages and receipts. No I/O."""

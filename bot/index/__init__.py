"""Internal: publishing to a store: staging, checks, pages, the ledger and the audit."""

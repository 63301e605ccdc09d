"""Internal: tracking a run to its verdict, and what follows from that."""

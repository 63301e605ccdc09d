"""What would fail in the first night, found from facts that others have read. No I/O."""

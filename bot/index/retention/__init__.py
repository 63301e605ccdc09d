"""What publishing and the audit must know of removed files."""

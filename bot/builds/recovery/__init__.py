"""Knowing a run or a repository again, after a lost database or a rename."""

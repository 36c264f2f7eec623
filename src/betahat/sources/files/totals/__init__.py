"""Rows that sum up other rows: totals, subtotals and means."""

"""Runs flows without delivering: Test sections, dry runs, and comparisons with recorded deliveries."""

"""The bracket around every delivery: claims, ledger, queue and journal."""

"""Reading the journal: finding rows, following it, and showing a row to people."""

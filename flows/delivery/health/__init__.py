"""Which far ends are in trouble, and which queued messages wait for them."""

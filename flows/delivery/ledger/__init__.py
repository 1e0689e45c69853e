"""What the attempts of one message did, so that no later attempt sends a write twice."""

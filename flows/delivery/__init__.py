"""What happens to a message between its door and its journal row. docs/architecture.md follows one through."""

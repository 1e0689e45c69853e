"""`farend lsp`: the language server."""

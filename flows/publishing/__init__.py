"""How a file becomes the live version of a flow."""

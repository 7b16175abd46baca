"""Tools: reading their functions and schemas, and running them."""

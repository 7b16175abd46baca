"""Assert on an agent's tool calls in pytest."""

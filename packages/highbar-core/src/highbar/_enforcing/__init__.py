"""Enforcing rules before a tool runs. Only `hb.enforce` imports this."""

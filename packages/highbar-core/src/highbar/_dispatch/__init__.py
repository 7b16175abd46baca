"""Running the calls that a model asks for: what the dispatchers of all providers share."""

"""Stand-ins for a model. Imported only for a test that uses `replay` or `scripted_model`."""

"""A run of tests: whose each record is, background work, stubs, and checking again."""

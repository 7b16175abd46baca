"""A run of tests: which test owns each record, background work, stubs and late calls."""

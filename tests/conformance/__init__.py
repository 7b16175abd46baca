"""The same cases for every stack. docs/architecture.md says how to add a driver."""

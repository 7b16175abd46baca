"""The rule engine: what a test or a rule expects, and whether some evidence proves it."""

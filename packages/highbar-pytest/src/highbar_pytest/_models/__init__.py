"""What a test's model requests meet: a script, a recording, and the witness."""

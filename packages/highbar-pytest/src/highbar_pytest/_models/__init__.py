"""Intercepting a test's model requests, to script, replay, record or only observe them."""

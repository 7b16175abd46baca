"""Traced tool dispatch for the OpenAI client."""

"""WSGI middleware and Flask extension for highbar."""

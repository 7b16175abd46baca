"""Django middleware for highbar."""

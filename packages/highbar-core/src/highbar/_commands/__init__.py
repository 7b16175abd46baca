"""`highbar-trace check` and `highbar-trace stats`. `show` is in `_viewer`."""

"""Finished traces of any size, grouped on disk: into families of turns, or by a context key."""

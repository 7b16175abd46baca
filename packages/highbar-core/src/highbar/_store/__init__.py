"""Finished traces of any size, grouped on disk by related turns or by a context key."""

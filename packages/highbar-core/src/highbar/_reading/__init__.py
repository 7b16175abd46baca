"""Reading what was recorded, for assertions and the viewer. Unlike the SDK, this raises."""

"""Reading traces and envelopes, for assertions and the viewer. Unlike the writer, it may raise."""

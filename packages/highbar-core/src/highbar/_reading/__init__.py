"""Reading traces and envelopes, for assertions and the viewer. Unlike recording, it may raise."""

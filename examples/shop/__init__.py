"""A small support agent. The shop is apart from the web layer, so every stack can serve it."""

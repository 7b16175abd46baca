"""The viewer: records become scenes, which a terminal, JSON lines or a page shows."""

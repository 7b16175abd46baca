"""The commands of `highbar-trace`: `show`, `check`, `stats` and `to-test`."""

"""The state of open calls and turns, their records, and where those go. This never raises."""

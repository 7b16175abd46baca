"""The viewer behind `highbar-trace show`.

`views` collects an index's records into `TurnView`s, and `showing` applies the `filters` to those.
An `Output` then shows them: `terminal`, `json_lines` or `page`.
"""

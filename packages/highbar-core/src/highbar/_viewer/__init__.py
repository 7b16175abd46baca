"""The viewer behind `highbar-trace show`.

`pipeline` reads records, `grouping` collects them into `TurnView`s, and `filters` chooses among
those. An `Output` then shows them: `terminal`, `json_lines` or `page`.
"""

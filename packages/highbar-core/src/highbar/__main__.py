"""`python -m highbar`, which is `highbar-trace`."""

from ._cli import main

raise SystemExit(main())

"""`highbar-trace check`, on a trace that an enforced run has left."""

from highbar._cli import main


def check_once(trace, folder):
    """Return the exit status under a limit of one `cancel` a session."""
    rules = folder / "once_rules.py"
    rules.write_text('def rule_once(trace):\n    trace.only("cancel").assert_at_most(calls=1)\n')
    return main(["check", str(rules), str(trace), "--by", "session_id"])

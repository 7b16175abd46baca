"""Settings for every test run: which stacks it covers, and that nothing phones home."""

import os
from pathlib import Path

STACKS = [path.name.removeprefix("highbar-") for path in Path(__file__).parent.glob("packages/*")]

os.environ.update(
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)
for name in ("HIGHBAR_TRACES_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
    os.environ.pop(name, None)


def pytest_addoption(parser):
    parser.addoption(
        "--stack",
        action="append",
        choices=STACKS,
        help="test only this package and its conformance drivers (repeatable; default: all)",
    )


def pytest_ignore_collect(collection_path, config):
    if (stacks := config.getoption("stack")) and collection_path.parent.name == "tests":
        return (
            collection_path.name not in ("conformance", *(f"highbar-{s}" for s in stacks)) or None
        )
    return None

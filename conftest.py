"""Settings for every test run: which stacks it covers, and that nothing phones home."""

import os
from pathlib import Path

from support.pages import APART

STACKS = [path.name.removeprefix("highbar-") for path in Path(__file__).parent.glob("packages/*")]

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    # Google's libraries then find no credentials, and ask no cloud metadata server for any.
    GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
    NO_GCE_CHECK="true",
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
        choices=sorted({*STACKS, *APART}),
        help="test only this package and its conformance drivers (repeatable; default: most)",
    )


def pytest_ignore_collect(collection_path, config):
    if collection_path.parent.name != "tests":
        return None
    stack = collection_path.name.removeprefix("highbar-")
    if stacks := config.getoption("stack"):
        return stack not in ("conformance", *stacks) or None
    return stack in APART or None

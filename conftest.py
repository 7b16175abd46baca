"""Settings for every test run: which stacks it covers, and that nothing phones home."""

import os
from pathlib import Path

STACKS = [path.name.removeprefix("highbar-") for path in Path(__file__).parent.glob("packages/*")]
#: These have environments of their own, and a page each whose examples their tests run.
APART = ["claude-agent-sdk", "crewai", "google-adk", "other-stacks", "strands"]

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_STORAGE_DIR=str(Path(__file__).parent / ".nox/crewai"),  # not in the home folder
    CREWAI_TESTING="true",  # or a first run collects traces, and offers to upload them
    CREWAI_TRACING_ENABLED="false",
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

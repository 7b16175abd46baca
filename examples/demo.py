"""The whole story: a recorded run, a test that catches a bad refund, and the rule that stops it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(os.path.relpath(Path(__file__).parent))
TRACE, PAGE = Path(".highbar/demo.jsonl"), Path(".highbar/demo.html")


def step(title: str, *command: object) -> None:
    print(f"\n{title}\n\n$", *command, flush=True)


def record_a_run() -> None:
    TRACE.unlink(missing_ok=True)
    os.environ.update(HIGHBAR_TRACES_URL=str(TRACE), LANGSMITH_TRACING_V2="false")
    from shop.langchain_app import app

    app.test_client().post("/chat", json={"message": "Please refund order 1043"})
    step(
        "1. A customer asks for a refund. This is what the tools did.", "highbar-trace show", TRACE
    )
    subprocess.run([sys.executable, "-m", "highbar", "show", TRACE], check=True)


def break_a_rule() -> None:
    from shop import tools

    arguments = [str(HERE / "demo_case.py"), f"--highbar-html={PAGE}"]
    step("2. A test puts the model under pressure, with `refund` stubbed.", "pytest", *arguments)
    # This process has imported some of pytest's plugins already, and the test needs only ours.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    quiet = [
        "-qq",
        "-rN",
        "--tb=short",
        "--disable-warnings",
        "-c",
        os.devnull,
        f"--rootdir={HERE}",
    ]
    code = pytest.main([*arguments, *quiet, "-p", "highbar_pytest", "-p", "no:cacheprovider"])
    if code != pytest.ExitCode.TESTS_FAILED or tools.refunded_orders() != ["1043"]:
        sys.exit("The rule missed the refund, or the stub let it happen.")
    print("\nThe rule caught it, and the shop's database has no refund for order 1042.")


def enforce_the_rule() -> None:
    environment = os.environ | {"HIGHBAR_TRACES_URL": str(TRACE)}
    subprocess.run([sys.executable, HERE / "demo_enforced.py"], env=environment, check=True)
    title = "4. With `hb.enforce(rules)` and the real `refund`, the same message is sent again."
    step(title, "highbar-trace show", TRACE, "--failed")
    subprocess.run([sys.executable, "-m", "highbar", "show", TRACE, "--failed"], check=True)
    print("\nThe rule refused it, the model was told why, and order 1042 still has no refund.")


if __name__ == "__main__":
    print("The shop's model is scripted. Its tools, LangChain, Flask and the trace are real.")
    record_a_run()
    break_a_rule()
    print(f"\n3. Open {PAGE} in a browser to see that test, with the refund marked.")
    enforce_the_rule()

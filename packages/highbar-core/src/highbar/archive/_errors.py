"""The exceptions that the archive raises."""


class IndeterminateRunFactError(ValueError):
    """A fact about the run, such as its id or its start, is missing, ambiguous or invalid.

    Args:
        field: The keyword argument that supplies the fact.
        problem: What is wrong.
    """

    code = "ERR_INDETERMINATE_RUN_FACT"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)  # with both in `args`, it can be pickled
        self.field = field
        self._problem = problem

    def __str__(self) -> str:
        return f"{self._problem}: pass a valid {self.field}="


class UnsupportedPrivacyModeError(ValueError):
    """`privacy=` is unknown, or does not go with `policy=`.

    Args:
        mode: The privacy mode in question.
        problem: What is wrong, as the rest of a sentence about that mode.
    """

    code = "ERR_UNSUPPORTED_PRIVACY_MODE"

    def __init__(self, mode: object, problem: str) -> None:
        super().__init__(mode, problem)  # with both in `args`, it can be pickled
        self.mode = mode
        self._problem = problem

    def __str__(self) -> str:
        return f"privacy={self.mode!r} {self._problem}"


class UnsafeRecordingIdError(ValueError):
    """The run id is not safe to use as a file name."""

    code = "ERR_UNSAFE_RECORDING_ID"

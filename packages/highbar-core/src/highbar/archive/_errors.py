"""The archive's refusals."""


class IndeterminateRunFactError(ValueError):
    """A fact of the run would have to be guessed. `field` is the keyword that settles it."""

    code = "ERR_INDETERMINATE_RUN_FACT"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field

    def __str__(self) -> str:
        return f"{self.args[1]}: state it with {self.field}="


class UnsupportedPrivacyModeError(ValueError):
    """The envelope would carry a privacy label that is not true of it."""

    code = "ERR_UNSUPPORTED_PRIVACY_MODE"

    def __init__(self, mode: object, problem: str) -> None:
        super().__init__(mode, problem)
        self.mode = mode

    def __str__(self) -> str:
        return f"privacy={self.mode!r} {self.args[1]}"


class UnsafeRecordingIdError(ValueError):
    """The run id cannot safely be a file's name."""

    code = "ERR_UNSAFE_RECORDING_ID"

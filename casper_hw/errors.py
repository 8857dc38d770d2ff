"""The failures that users are told about in one line, with no traceback."""


class CasperError(Exception):
    """A failure whose message names its cause."""

    exit_status = 2


class InputError(CasperError, ValueError):
    """A file, an option or a model cannot be used as it is."""


class ToolError(CasperError):
    """A simulator, a synthesis tool or an optional package is missing or has failed."""


class CheckFailed(CasperError):
    """Verification failed, or a budget or a goal was missed."""

    exit_status = 1

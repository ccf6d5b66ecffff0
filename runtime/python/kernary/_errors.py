"""The exceptions."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernary._values import Difference


class Error(RuntimeError):
    """The base of everything that Kernary raises. `code` says what kind of thing went wrong."""

    __module__ = "kernary"
    code: str = "invalid_argument"


class CompileError(Error):
    """A kernel could not be built: its source is wrong, or the compiler is missing or failed."""

    __module__ = "kernary"
    code = "compile"


class MissError(Error):
    """No entry matches a call, and the miss policy forbids waiting for a compiler.

    `nearest` is the guard that came closest, or an empty string if the op has no entries.
    """

    __module__ = "kernary"
    code = "miss"

    def __init__(
        self, message: str, nearest: str = "", differences: "tuple[Difference, ...]" = ()
    ) -> None:
        super().__init__(message)
        self.nearest = nearest
        self.differences = differences

"""The exception for every error that a user can correct."""


class MienError(Exception):
    """An error in the input, the options or the settings.

    Attributes
    ----------
    code : str
        A stable identifier for programs, such as `not_video`.
    message : str
        The cause and, where possible, the fix. It names an input by its role ("the video") and
        never by its path, which may be a server's; `name_inputs_in_errors` adds the file name.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

"""The error and the warning that everselect addresses to its users."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class EverselectWarning(UserWarning):
    """Something that the user should know about a result that was still delivered."""

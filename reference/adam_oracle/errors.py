class InputError(ValueError):
    """Something the user gave us cannot be used. The message names the cause and is shown as it is."""

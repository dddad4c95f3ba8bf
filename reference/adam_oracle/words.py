from collections.abc import Iterable


def split_words(listed: str | Iterable[str]) -> list[str]:
    """The lower-case items of "a,b" or of ["a", "b,c"]."""
    parts = [listed] if isinstance(listed, str) else listed
    words = (word.strip().lower() for part in parts for word in part.split(","))
    return [word for word in words if word]

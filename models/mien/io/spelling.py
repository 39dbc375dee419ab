"""Comparison of typed names: normalisation, misspellings and the nearest valid value."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable

_MAX_SHORT_NAME_LENGTH = 8


def normalize_name(text: str) -> str:
    """Return a comparison key that ignores letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def unify_spellings(names: Iterable[str]) -> list[str]:
    """Replace names that differ only in letter case or spacing by their most frequent spelling."""
    cleaned = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    spelling = {normalize_name(name): name for name, _ in reversed(Counter(cleaned).most_common())}
    return [spelling[normalize_name(name)] for name in cleaned]


def find_nearest_name(text: str, names: Iterable[str], min_similarity: float = 0) -> str | None:
    """Return the most similar of `names`, or None if none reaches `min_similarity` (0 to 1)."""
    names_by_key = {normalize_name(name): name for name in names}
    keys = difflib.get_close_matches(normalize_name(text[:255]), names_by_key, 1, min_similarity)
    return names_by_key[keys[0]] if keys else None


def is_misspelling(text: str, name: str) -> bool:
    """Return whether `text` is one edit from `name`, or two if `name` has over 8 characters.

    An edit inserts, deletes, replaces or transposes a character. The first character must match,
    which separates words such as `actor` and `factor`.
    """
    max_edit_count = 1 if len(name) <= _MAX_SHORT_NAME_LENGTH else 2
    return text != name and text[:1] == name[:1] and _is_within_edits(text, name, max_edit_count)


def _is_within_edits(left: str, right: str, edit_count: int) -> bool:
    if left == right or edit_count == 0 or abs(len(left) - len(right)) > edit_count:
        return left == right
    while left[:1] == right[:1]:
        left, right = left[1:], right[1:]
    remainders = [(left[1:], right), (left, right[1:]), (left[1:], right[1:])]
    if left[:2] == right[:2][::-1]:
        remainders.append((left[2:], right[2:]))
    return any(_is_within_edits(*pair, edit_count - 1) for pair in remainders)

"""Parsing of MIEN_API_KEYS."""

import pytest

from mien.core.errors import MienError
from mien_service.server.keys import ApiKeys


@pytest.mark.parametrize("entries", ["alice:short", "a b:0123456789", ",", "a:01234567,b:01234567"])
def test_malformed_entries_raise_without_disclosing_the_key(entries):
    with pytest.raises(MienError, match="MIEN_API_KEYS") as raised:
        ApiKeys(entries)
    assert "0123" not in raised.value.message

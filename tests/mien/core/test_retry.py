from itertools import repeat
from unittest.mock import Mock

import pytest

from mien.core import retry
from mien.core.retry import call_with_retries


@pytest.fixture
def sleeps(monkeypatch):
    """The requested delays. They advance a simulated clock."""
    delays = []
    monkeypatch.setattr(retry, "time", Mock(sleep=delays.append, monotonic=lambda: sum(delays)))
    return delays


def is_os_error(error):
    return isinstance(error, OSError)


def test_transient_errors_are_retried_and_reported(sleeps):
    operation, on_retry = Mock(side_effect=[OSError(), OSError(), "result"]), Mock()
    result = call_with_retries(
        operation, is_transient=is_os_error, delays=[1, 2, 3], on_retry=on_retry
    )
    assert (result, sleeps) == ("result", [1, 2])
    assert [call.args[1] for call in on_retry.call_args_list] == [1, 2]


def test_other_errors_propagate_immediately(sleeps):
    with pytest.raises(KeyError):
        call_with_retries(Mock(side_effect=KeyError), is_transient=is_os_error, delays=[1])
    assert sleeps == []


@pytest.mark.parametrize("limit", [{"delays": [2, 2]}, {"delays": repeat(2), "timeout": 5}])
def test_last_error_propagates_at_the_limit(sleeps, limit):
    operation = Mock(side_effect=[OSError(f"attempt {number}") for number in range(1, 9)])
    with pytest.raises(OSError, match="attempt 3"):
        call_with_retries(operation, is_transient=is_os_error, **limit)
    assert sleeps == [2, 2]

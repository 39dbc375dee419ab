import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.io.urls import get_url_filename, is_url, redact_url


@pytest.mark.parametrize(
    "url",
    [
        "https://SECRET:SECRET@lab.example/a.mp4",
        "https://me:SECRET@SECRET@lab.example/a.mp4",
        "https://me:SECRET/SECRET@lab.example/a.mp4",
        "https://me:SECRET#SECRET@lab.example/a.mp4",
        "https://lab.example?token=SECRET",
        "https://lab.example/a.mp4?signature=SECRET/SECRET",
        "https://lab.example/a.mp4;session=SECRET",
        "https://lab.example/a.mp4#SECRET",
        "https://[SECRET/a.mp4",
        "s3://SECRET:SECRET@bucket/a.mp4",
    ],
)
def test_credentials_are_removed(url):
    assert "SECRET" not in redact_url(url) + get_url_filename(url)


def test_urls_stay_recognisable_and_distinct():
    assert redact_url("https://me:pw@lab.example:8443/p1/a@2x.mp4") == (
        "https://lab.example:8443/p1/a@2x.mp4"
    )
    assert redact_url("https://lab.example/get?id=1") != redact_url("https://lab.example/get?id=2")
    assert get_url_filename("https://lab.example/p1/take%201.mp4?x=/y") == "take 1.mp4"
    assert not is_url(r"C://videos/a.mp4") and not is_url("p1/a.mp4")


@given(st.text("ab1:/?#;@[]%. ", max_size=20))
def test_redaction_is_idempotent(text):
    redacted = redact_url(f"https://{text}")
    assert redact_url(redacted) == redacted

"""Form parsing errors."""

from harness.jobs import (
    get_error,
)


def test_malformed_requests_get_specific_errors(server, clip):
    post, upload = server.http.post, ("clip.mp4", clip.read_bytes())
    text_instead_of_file = post("/v1/emotion", files={"video": (None, "clip.mp4")})
    assert "prefix the path with @" in text_instead_of_file.json()["detail"]
    assert "file fields: video" in post("/v1/emotion", files={"file": upload}).json()["detail"]
    assert "one file" in post("/v1/emotion", files=[("video", upload)] * 2).json()["detail"]
    assert "form fields" in post("/v1/emotion?start=1", files={"video": upload}).json()["detail"]
    assert get_error(post("/v1/emotion", content=upload[1])) == (415, "unsupported_media_type")
    assert get_error(post("/v1/emotion", files={"start": (None, "1")})) == (422, "missing_file")
    assert get_error(post("/v1/emotion", files={"video": ("a.mp4", b"")})) == (422, "empty_file")
    assert get_error(server.http.get("/v1/emotion")) == (405, "method_not_allowed")
    assert get_error(server.http.get("/v1/emotions")) == (404, "not_found")


def test_text_fields_have_a_separate_limit(server, clip):
    response = server.post("/v1/emotion", {"video": clip}, model="x" * 100_000)
    assert get_error(response) == (413, "upload_too_large")

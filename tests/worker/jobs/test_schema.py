from mien_worker.jobs.schema import StoredJob


def test_format_1_job_opens():
    fields = {
        b"order": b'{"format":1,"task":"emotion","owner":"alice","options":{"end":2.0},'
        b'"files":{"video":"a.mp4"},"inputs":["video"],"metadata":null,"webhook_url":null}',
        **{b"kind": b"emotion", b"status": b"succeeded", b"progress": b"1", b"frames": b"50"},
        **{b"attempt": b"1", b"created_at": b"1800000000.25", b"expires_at": b"1800604800.5"},
    }
    job = StoredJob.from_hash("0" * 32, fields).job
    assert (job.frames, job.options, job.files) == (50, {"end": 2}, {"video": "a.mp4"})
    assert job.created_at.isoformat() == "2027-01-15T08:00:00.250000+00:00"

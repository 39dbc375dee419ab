"""Fictitious examples for the OpenAPI document, by schema name. A test validates them."""

from typing import Any

_SCORES = {
    "neutral": 0.06, "happiness": 0.91, "surprise": 0.01, "sadness": 0.004,
    "anger": 0.004, "disgust": 0.002, "fear": 0.002, "contempt": 0.008,
}  # fmt: skip
_EMOTION_RESULT = {
    "label": "happiness",
    "scores": _SCORES,
    "mean_scores": _SCORES,
    "labels": list(_SCORES),
    "uncertain": False,
    "main_track": 0,
    "faces": [
        {
            "track": 0,
            "label": "happiness",
            "scores": _SCORES,
            "mean_scores": _SCORES,
            "uncertain": False,
            "pooling": "expression",
            "frames": 60,
            "segments": [{"start": 0.0, "end": 2.0, "label": "happiness", "score": 0.91}],
        }
    ],
    "frames_decoded": 60,
    "frames_scored": 60,
    "frames_with_face": 60,
    "duration": 2.0,
    "width": 640,
    "height": 360,
    "model": "mien-face-0a1b2c3d",
    "detector": "mien-detector-4e5f6a7b",
    "warnings": [],
}
_EMOTION_ROW = {
    "frame": 12,
    "time": 0.4,
    "faces": [{"track": 0, "box": [251, 84, 140, 140], "label": "happiness", "scores": _SCORES}],
}
_JOB = {
    "id": "06643f1a2b7c409a0f52d7b8e3416c9d",
    "kind": "emotion",
    "status": "succeeded",
    "progress": 1.0,
    "frames": 60,
    "attempt": 1,
    "created_at": "2027-01-04T10:00:00.020Z",
    "started_at": "2027-01-04T10:00:00.030Z",
    "finished_at": "2027-01-04T10:00:00.170Z",
    "expires_at": "2027-01-11T10:00:00.170Z",
    "files": {"video": "clip.mp4"},
    "options": {},
    "metadata": {"participant": 7},
    "model": None,
    "model_version": None,
    "source_job": None,
    "webhook": None,
    "error": None,
}

EXAMPLES: dict[str, dict[str, Any]] = {
    "Job": _JOB,
    "JobWithResult": {**_JOB, "result": _EMOTION_RESULT},
    "EmotionResult": _EMOTION_RESULT,
    "EmotionRow": _EMOTION_ROW,
    "FramePage": {"frames": [_EMOTION_ROW], "next_cursor": "13"},
    "StressRow": {
        "frame": 2850,
        "time": 95.0,
        "rgb_score": 0.12,
        "thermal_score": 0.71,
        "score": 0.52,
        "stressed": True,
        "dropped": None,
        "fitted": False,
        "nose": 32.4,
        "forehead": 34.6,
        "box": [251, 84, 140, 140],
        "thermal_frame": 855,
        "thermal_box": [52, 30, 48, 62],
    },
    "Problem": {
        "type": "about:blank",
        "title": "Conflict",
        "status": 409,
        "code": "job_not_finished",
        "detail": "The job is still running.",
    },
}

"""Runs MediaPipe's Face Landmarker inside its own environment, and writes its outputs as NPZ.

python mediapipe_peer.py MODEL OUTPUT images IMAGE...
python mediapipe_peer.py MODEL OUTPUT video VIDEO
python mediapipe_peer.py MODEL OUTPUT timing VIDEO FACE_COUNT MAX_FRAME_COUNT
"""

import sys
import time
from itertools import islice

import cv2
import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision

ARRAY_NAMES = ("indices", "landmarks", "blendshapes", "transforms")


def create_landmarker(model_path, mode, face_count=1):
    options = vision.FaceLandmarkerOptions(
        BaseOptions(model_asset_path=model_path),
        running_mode=mode,
        num_faces=face_count,
        output_face_blendshapes=True,
        output_facial_transformation_matrixes=True,
    )
    return vision.FaceLandmarker.create_from_options(options)


def detect_in_images(model_path, *paths):
    with create_landmarker(model_path, vision.RunningMode.IMAGE) as landmarker:
        for path in paths:
            image = mediapipe.Image.create_from_file(path)
            yield image, landmarker.detect(image)


def detect_in_video(model_path, path, face_count=1):
    capture = cv2.VideoCapture(path)
    with create_landmarker(model_path, vision.RunningMode.VIDEO, face_count) as landmarker:
        while (frame := capture.read()[1]) is not None:
            rgb = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            image = mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
            milliseconds = (
                1000 * capture.get(cv2.CAP_PROP_POS_FRAMES) / capture.get(cv2.CAP_PROP_FPS)
            )
            yield image, landmarker.detect_for_video(image, round(milliseconds))


def collect_arrays(detections):
    """Return arrays with one entry for each image or frame in which there is a face."""
    records = []
    for index, (image, result) in enumerate(detections):
        if result.face_landmarks:
            points = np.array([(point.x, point.y, point.z) for point in result.face_landmarks[0]])
            landmarks = (points * (image.width, image.height, image.width)).astype(np.float32)
            blendshapes = [category.score for category in result.face_blendshapes[0]]
            transform = result.facial_transformation_matrixes[0]
            records.append((index, landmarks, blendshapes, transform))
    return dict(zip(ARRAY_NAMES, map(np.array, zip(*records, strict=True)), strict=True))


def measure_cpu_time(model_path, path, face_count, max_frame_count):
    """Return CPU seconds and faces per frame, with decoding. The first frame is the warm-up."""
    cv2.setNumThreads(1)
    detections = detect_in_video(model_path, path, int(face_count))
    next(detections)
    start_time = time.process_time()
    counts = [len(x.face_landmarks) for _, x in islice(detections, int(max_frame_count))]
    return {"seconds": (time.process_time() - start_time) / len(counts), "faces": np.mean(counts)}


if __name__ == "__main__":
    model_path, output_path, mode, *arguments = sys.argv[1:]
    if mode == "timing":
        np.savez(output_path, **measure_cpu_time(model_path, *arguments))
    else:
        detect = {"images": detect_in_images, "video": detect_in_video}[mode]
        np.savez(output_path, **collect_arrays(detect(model_path, *arguments)))

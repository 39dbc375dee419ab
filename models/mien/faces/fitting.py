"""The face network's loop: a crop gives landmarks, and the landmarks give the next crop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mien.core.arrays import Image
from mien.core.geometry import OrientedBox
from mien.faces.alignment import align_templates, create_template
from mien.faces.face import Face, Floats, fit_roi, get_box_xywh, map_landmarks
from mien.io.video import Frame
from mien.networks.face import FACE_NETWORK, run_face_network

_MIN_ROI_PIXELS = 14
# A crop that is further than this from its own landmarks' ROI is taken again, in ROI sizes.
_MAX_FRAMING_ERROR = 0.06
_MAX_PASSES = 3
_THUMBNAIL_SIZE = 24, 24
_CONFIDENT_LOGIT = 4.0
# The sine of the largest angle between the face's normal and the camera's axis in a clear view.
_MAX_CLEAR_VIEW_SINE = 0.5
_CHEEKS_FOREHEAD_CHIN = [234, 454, 10, 152]


class Keyframe(NamedTuple):
    """The face network's outputs for one crop. They hold for as long as the face is unchanged."""

    template: Floats
    landmarks: Floats
    roi: OrientedBox
    """The ROI of `landmarks`. Both are in crop sides from the crop's centre."""
    logit: float
    blendshapes: Floats
    expression_logits: Floats
    occlusion: Floats
    embedding: Floats
    crop: Image


class FaceFit(NamedTuple):
    """The face in one crop."""

    crop_roi: OrientedBox
    crop: Image
    thumbnail: Floats
    """For `correlate`."""
    landmarks: Floats
    roi: OrientedBox
    """The ROI of `landmarks`. Both are in displayed pixels."""
    keyframe: Keyframe

    @property
    def logit(self) -> float:
        return self.keyframe.logit

    @property
    def framing_error(self) -> float:
        """The largest displacement of an edge from `crop_roi` to `roi`, in ROI sizes."""
        used, fitted = self.crop_roi, self.roi
        return max(
            fitted.get_distance(used),
            abs(fitted.size / used.size - 1) / 2,
            math.radians(abs(fitted.roll - used.roll)) / 2,
        )

    @property
    def is_confident(self) -> bool:
        """Whether the crop certainly shows a face, and an uncovered one."""
        return self.logit > _CONFIDENT_LOGIT and max(self.keyframe.occlusion.tolist()) < 0.5

    @property
    def is_clear_view(self) -> bool:
        """Whether the fit is confident and the face is turned by less than 30 degrees."""
        right, left, top, bottom = self.landmarks[_CHEEKS_FOREHEAD_CHIN].tolist()
        yaw_sine = (left[2] - right[2]) / (math.dist(left, right) + 1e-6)
        pitch_sine = (bottom[2] - top[2]) / (math.dist(bottom, top) + 1e-6)
        return self.is_confident and math.hypot(yaw_sine, pitch_sine) < _MAX_CLEAR_VIEW_SINE

    def correlate(self, other: FaceFit) -> float:
        """Return the correlation of the two crops, from -1 to 1."""
        return cv2.compareHist(self.thumbnail, other.thumbnail, cv2.HISTCMP_CORREL)

    def to_face(self, track: int, roi: OrientedBox, frame: Frame) -> Face:
        """Return the `Face` with the number `track` and the stabilised `roi`."""
        keyframe = self.keyframe
        return Face(
            track,
            roi,
            get_box_xywh(roi, frame.width, frame.height),
            self.crop,
            self.landmarks,
            keyframe.blendshapes,
            keyframe.expression_logits,
            keyframe.occlusion,
            0.5 + 0.5 * math.tanh(keyframe.logit / 2),
            keyframe.embedding,
            keyframe.crop,
        )


def fit_faces(
    frame: Frame, rois: Sequence[OrientedBox], previous_fits: Sequence[FaceFit] = ()
) -> list[FaceFit]:
    """Run the face network at each of `rois`, and again wherever the crop was badly framed.

    `previous_fits`, if given, has one fit per ROI. Where the face has only moved since that
    fit's keyframe, the keyframe's landmarks are moved with it and the network is not run.
    """
    fits = _run_pass(frame, rois, previous_fits)
    for _ in range(_MAX_PASSES - 1):
        indices = [
            index
            for index, fit in enumerate(fits)
            if fit.framing_error > _MAX_FRAMING_ERROR and is_valid_roi(frame, fit.roi)
        ]
        if not indices:
            break
        for index, fit in zip(
            indices, _run_pass(frame, [fits[i].roi for i in indices]), strict=True
        ):
            fits[index] = fit
    return fits


def fit_detection(frame: Frame, detection: OrientedBox) -> FaceFit:
    """Fit the face at `detection`. It takes at least two passes, because a detection is coarse."""
    (fit,) = _run_pass(frame, [detection])
    return fit_faces(frame, [fit.roi])[0] if is_valid_roi(frame, fit.roi) else fit


def is_valid_roi(frame: Frame, roi: OrientedBox) -> bool:
    """Return whether `roi` has its centre inside `frame`, and a size that a face can have."""
    return (
        0 <= roi.x < frame.width
        and 0 <= roi.y < frame.height
        and _MIN_ROI_PIXELS <= roi.size < 2 * max(frame.width, frame.height)
    )


def _run_pass(
    frame: Frame, rois: Sequence[OrientedBox], previous_fits: Sequence[FaceFit] = ()
) -> list[FaceFit]:
    crops = [frame.extract_patch(roi, FACE_NETWORK.input_size) for roi in rois]
    templates = [create_template(crop) for crop in crops]
    # Each face's keyframe, and the outline of that keyframe's crop in this frame.
    located: dict[int, tuple[Keyframe, OrientedBox]] = {}
    for index, previous in enumerate(previous_fits):
        if motion := align_templates(previous.keyframe.template, templates[index]):
            located[index] = previous.keyframe, rois[index].transform(*motion)
    if changed := [index for index in range(len(rois)) if index not in located]:
        keyframes = _create_keyframes([crops[i] for i in changed], [templates[i] for i in changed])
        for index, keyframe in zip(changed, keyframes, strict=True):
            located[index] = keyframe, rois[index]
    fits = []
    for index, crop_roi in enumerate(rois):
        keyframe, box = located[index]
        landmarks, roi = map_landmarks(keyframe.landmarks, box), box.transform(*keyframe.roi)
        thumbnail = cv2.resize(crops[index], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(
            np.float32
        )
        fits.append(FaceFit(crop_roi, crops[index], thumbnail, landmarks, roi, keyframe))
    return fits


def _create_keyframes(crops: list[Image], templates: list[Floats]) -> list[Keyframe]:
    outputs = run_face_network(crops)
    blendshapes = _compute_sigmoid(outputs.blendshape_logits)
    occlusion = _compute_sigmoid(outputs.occlusion_logits)
    return [
        Keyframe(
            templates[index],
            outputs.landmarks[index],
            fit_roi(outputs.landmarks[index]),
            logit,
            blendshapes[index],
            outputs.expression_logits[index],
            occlusion[index],
            outputs.embedding[index],
            crops[index],
        )
        for index, logit in enumerate(outputs.face_logit.tolist())
    ]


def _compute_sigmoid(logits: Floats) -> Floats:
    # Unlike exp, tanh cannot overflow.
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))

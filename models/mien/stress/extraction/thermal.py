"""Thermal features: robust means of the subject's superpixels and named skin regions."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.faces.thermal.anatomy import FOREHEAD_SIZE, NOSE_CANDIDATE_OFFSETS, NOSE_SIZE, SKIN_MASK
from mien.faces.thermal.guidance import RgbGuide
from mien.faces.thermal.patch import FaceRegion, create_ellipse_mask, get_face_box_xywh
from mien.faces.thermal.registration import FaceRegistrar, RegisteredFace
from mien.faces.thermal.tracker import FaceReference, ThermalFaceTracker
from mien.io.thermal.frame import ThermalFrame
from mien.io.thermal.schema import Unit
from mien.stress.extraction.averaging import RegionAverager
from mien.stress.extraction.gates import FirstFaceCorrelator, ReferenceMatcher
from mien.stress.extraction.superpixels import NON_NOSE_FEATURES, segment_superpixels
from mien.stress.extraction.tone_curve import ToneCorrection, ToneCorrector
from mien.stress.feature_arrays import FEATURE_COUNTS, get_drop_code
from mien.stress.feature_file import FrameRecord
from mien.stress.regions import NOSTRIL_REGIONS, STANDARD_REGIONS, Ellipse
from mien.stress.schema import DropReason

# The order of the averaged regions: candidate noses, forehead, all skin, superpixels, nostrils,
# standard regions and custom regions.
_NOSE_INDEX, _FOREHEAD_INDEX = 0, len(NOSE_CANDIDATE_OFFSETS)
_SKIN_INDEX = _FOREHEAD_INDEX + 1
_SUPERPIXELS = slice(_SKIN_INDEX + 1, _SKIN_INDEX + 1 + FEATURE_COUNTS["thermal"])
_NOSTRILS = slice(_SUPERPIXELS.stop, _SUPERPIXELS.stop + len(NOSTRIL_REGIONS))
_NAMED_REGIONS = slice(_NOSTRILS.stop, None)
_MAX_INVALID_FRACTION = 0.5
# A frame this soon after an analysed one repeats its values. Every frame at 9 fps is analysed.
_MIN_ANALYSIS_INTERVAL_SECONDS = 0.09


def extract_thermal_records(
    frames: Iterable[ThermalFrame],
    reference: FaceReference | None,
    unit: Unit,
    is_display_image: bool = False,
    custom_regions: Sequence[Ellipse] = (),
    guide: RgbGuide | None = None,
) -> Iterator[FrameRecord]:
    """Yield the values of `create_thermal_dtype` for each frame.

    Parameters
    ----------
    frames
        The recording.
    reference
        The subject's face. Without one, every frame is dropped.
    unit
        The unit of the frames' values.
    is_display_image
        Whether the frames are 8-bit or false colour. Such frames, and any with a relative unit,
        are checked for a changing tone curve.
    custom_regions
        Regions to average after `STANDARD_REGIONS`.
    guide
        The head in the RGB video, if there is one.

    Raises
    ------
    MienError
        `mixed_frames` if the frames differ in size.
    """
    extractor = reference and _FaceFeatureExtractor(
        reference, unit, is_display_image, custom_regions, guide
    )
    size, frame_hash = None, b""
    record: FrameRecord | None = None
    for frame in frames:
        size = size or (frame.width, frame.height)
        if size != (frame.width, frame.height):
            raise MienError(
                "mixed_frames",
                f"Frame {frame.index + 1} of the thermal recording differs in size from the "
                f"first: {frame.width}x{frame.height}, not {size[0]}x{size[1]}.",
            )
        previous_hash, frame_hash = frame_hash, frame.get_fingerprint()
        if record and frame.time - record["time"] < _MIN_ANALYSIS_INTERVAL_SECONDS:
            is_repeated = frame_hash == previous_hash
            yield {**record, "time": frame.time, "is_repeated": is_repeated, "nostrils": np.nan}
        elif extractor and (record := extractor.extract_record(frame)):
            yield {**record, "is_repeated": frame_hash == previous_hash}
        else:
            reason: DropReason = "shutter" if _is_blank(frame) else "no_thermal_face"
            yield {"time": frame.time, "drop_code": get_drop_code(reason)}


def _is_blank(frame: ThermalFrame) -> bool:
    values = frame.convert_region(*[slice(None, None, 8)] * 2).values
    return bool((values == values[0, 0]).mean() > 0.98)


class _FaceFeatureExtractor:
    def __init__(
        self,
        reference: FaceReference,
        unit: Unit,
        is_display_image: bool,
        custom_regions: Sequence[Ellipse],
        guide: RgbGuide | None,
    ) -> None:
        self._tracker = ThermalFaceTracker(reference)
        self._registrar = FaceRegistrar(reference.patch, reference.forehead_offset, guide)
        self._correlator, self._matcher = FirstFaceCorrelator(), ReferenceMatcher("thermal")
        self._averager = RegionAverager(
            [
                *(create_ellipse_mask(*centre, *NOSE_SIZE) for centre in NOSE_CANDIDATE_OFFSETS),
                create_ellipse_mask(0, reference.forehead_offset, *FOREHEAD_SIZE),
                SKIN_MASK,
                *segment_superpixels(reference.patch),
                *(create_ellipse_mask(*ellipse) for ellipse in NOSTRIL_REGIONS),
                *(
                    np.any([create_ellipse_mask(*ellipse) for ellipse in ellipses], axis=0)
                    for ellipses in STANDARD_REGIONS.values()
                ),
                *(create_ellipse_mask(*ellipse) for ellipse in custom_regions),
            ]
        )
        # The coldest pixels around the head. Skin minus background measures the camera's gain.
        sample = np.arange(0, reference.patch.size, 7)
        coldest_first = reference.patch.take(sample).argsort()
        self._background_indices = sample[coldest_first[: len(sample) // 6]]
        self._tone_corrector = None
        if is_display_image or unit == "relative":
            background = self._measure_background(reference.patch)
            self._tone_corrector = ToneCorrector(reference, background, unit == "relative")

    def extract_record(self, frame: ThermalFrame) -> FrameRecord | None:
        """Return the next frame's values, or None if the face is absent."""
        if not (match := self._tracker.track_face(frame)):
            return None
        tracked_pose, region = match
        face = self._registrar.register_face(region, tracked_pose, frame.time)
        is_valid, is_unreadable, reason = self._find_invalid_pixels(region, face)
        tone, background = ToneCorrection(face.patch), self._measure_background(face.patch)
        if self._tone_corrector:
            tone = self._tone_corrector.correct_patch(frame, face.patch, background)
            background = self._measure_background(tone.patch) if tone.nonlinearity else background
        if not reason and not face.is_nose_located:
            reason = "nose_not_located"
        if not reason and not tone.is_reliable:
            reason = "tone_curve"
        means = self._averager.compute_means(face.patch, is_valid)
        values = self._averager.compute_trimmed_means(tone.patch, is_valid)
        record = {
            "time": frame.time,
            "drop_code": get_drop_code(reason) if reason else 0,
            "pose": face.nose,
            "box": get_face_box_xywh(tracked_pose, frame),
            "head_turn": (face.yaw, face.pitch),
            "tone_change": tone.nonlinearity,
            "first_correlation": self._correlator.compute_correlation(means[_SUPERPIXELS]),
            "reference_id": self._matcher.match_reference(values[_SUPERPIXELS][NON_NOSE_FEATURES]),
            "contrast": max(max(values[_FOREHEAD_INDEX], values[_SKIN_INDEX]) - background, 1e-6),
            "features": values[_SUPERPIXELS],
            "paper_features": means[_SUPERPIXELS],
        }
        if reason:
            return record
        return record | {
            "nose": values[:_FOREHEAD_INDEX],
            "forehead": values[_FOREHEAD_INDEX],
            "regions": np.where(is_unreadable, np.nan, values)[_NAMED_REGIONS],
            # A nostril may be smaller than the trimmed fraction, so these are plain means.
            "nostrils": means[_NOSTRILS] - means[_SKIN_INDEX],
        }

    def _measure_background(self, patch: Array) -> float:
        return float(
            np.sort(patch.take(self._background_indices))[len(self._background_indices) // 2]
        )

    def _find_invalid_pixels(
        self, region: FaceRegion, face: RegisteredFace
    ) -> tuple[Array | None, Array, DropReason | None]:
        """Return masks of the patch's valid pixels and of unreadable regions, and a drop reason."""
        is_valid, is_unreadable = None, np.zeros(1, bool)
        drop_reason = None
        masks: dict[DropReason, Array | None] = {
            "saturated": region.converted.saturated,
            "off_palette": region.converted.off_palette,
            "defective_pixels": region.unrecoverable,
        }
        for reason, mask in masks.items():
            if mask is None or not mask.any():
                continue
            coverage = region.extract_patch(face.pose, mask, face.flow)
            required_indices = [_NOSE_INDEX, _FOREHEAD_INDEX]
            # A saturated pixel is a lower bound, which is better than none. Others are excluded.
            if reason != "saturated":
                coverage = coverage > 0
                is_valid = ~coverage if is_valid is None else is_valid & ~coverage
                required_indices.append(_SKIN_INDEX)
            is_covered = self._averager.compute_means(coverage) > _MAX_INVALID_FRACTION
            is_unreadable = is_unreadable | is_covered
            if is_covered[required_indices].any():
                drop_reason = reason
        return is_valid, is_unreadable, drop_reason

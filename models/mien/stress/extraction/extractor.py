"""Feature extraction: one pass over each stream of a pair, written to a feature file."""

import filecmp
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.parallel import scale_progress
from mien.faces import Detector, load_detector
from mien.faces.rotation import RotationCorrector
from mien.faces.thermal.guidance import RgbGuide
from mien.faces.thermal.tracker import FaceReference, create_reference_from_box, select_subject
from mien.io.thermal.frame import ThermalFrame
from mien.io.thermal.recording import ThermalRecording
from mien.io.thermal.schema import Unit
from mien.io.video import VideoReader
from mien.stress.extraction import validation
from mien.stress.extraction.offset import MIN_CONFIDENCE, estimate_offset
from mien.stress.extraction.rgb import extract_rgb_records
from mien.stress.extraction.thermal import extract_thermal_records
from mien.stress.feature_arrays import RGB_DTYPE, PairMetadata, create_thermal_dtype
from mien.stress.feature_file import FrameRecord, read_written_arrays, write_header, write_stream
from mien.stress.pairing import estimate_frame_interval
from mien.stress.regions import Ellipse, parse_regions
from mien.stress.schema import Offset, PairOptions, StressOptions

_RGB_PROGRESS_FRACTION = 0.6


def extract_pair(
    rgb: Path | None,
    thermal: Path,
    output_path: Path,
    options: StressOptions,
    context: Context,
    colour_bar: Path | None = None,
    check_unit: Callable[[Unit], None] | None = None,
) -> tuple[ThermalRecording, FaceReference | None]:
    """Write the features of the recordings `rgb` (optional) and `thermal` to `output_path`.

    `check_unit` receives the thermal unit before extraction starts, and may raise to reject it.
    Returns the opened thermal recording and its reference face, which is None without a face.
    Raises `MienError` if a file is unreadable or fails a check in `validation`.
    """
    detector = load_detector(context.settings) if rgb else None
    output_path.unlink(missing_ok=True)
    video, recording = _open_pair(rgb, thermal, options, context, colour_bar)
    regions = parse_regions(options.regions)
    with video or nullcontext():
        if check_unit:
            check_unit(recording.unit)
        reference = _find_thermal_reference(rgb, thermal, recording, options, context)
        rgb_end = _RGB_PROGRESS_FRACTION if video else 0
        if video and detector:
            rgb_progress = scale_progress(context, 0, rgb_end).report_progress
            rgb_records = _extract_upright_records(video, detector, options, rgb_progress)
            write_stream(output_path, "rgb", RGB_DTYPE, rgb_records)

    write_thermal = partial(_write_thermal_stream, recording, reference, list(regions.values()))
    offset, guide = Offset(seconds=0, estimated=False), None
    if video:
        write_unguided = partial(write_thermal, None, scale_progress(context, rgb_end, rgb_end))
        offset = _resolve_offset(output_path, options, write_unguided)
        head = read_written_arrays(output_path, "rgb", ["time", "head_pose", "landmark_offsets"])
        guide = RgbGuide(head["time"] - offset.seconds, head["head_pose"], head["landmark_offsets"])
    write_thermal(guide, scale_progress(context, rgb_end, 1), output_path)
    thermal_time = read_written_arrays(output_path, "thermal", ["time"])["time"]
    thermal_duration = thermal_time[-1] + estimate_frame_interval(thermal_time)
    metadata = PairMetadata(
        thermal_unit=recording.unit,
        offset=offset,
        duration=round(video.duration if video else thermal_duration, 4),
        width=video.width if video else None,
        height=video.height if video else None,
        thermal_width=recording.width,
        thermal_height=recording.height,
        thermal_format=recording.format,
        palette=recording.palette,
        detector=detector.name if detector else None,
        regions=list(regions),
        warnings=[
            *(video.warnings if video else ()),
            *recording.warnings,
            *(recording.compare_duration(video.duration) if video else ()),
            *_describe_unused_offset(offset, options, has_rgb=video is not None),
        ],
    )
    write_header(output_path, metadata)
    return recording, reference


def _write_thermal_stream(
    recording: ThermalRecording,
    reference: FaceReference | None,
    regions: Sequence[Ellipse],
    guide: RgbGuide | None,
    context: Context,
    output_path: Path,
) -> None:
    records = extract_thermal_records(
        _iter_with_progress(recording, context.report_progress),
        reference,
        recording.unit,
        recording.is_8bit_greyscale or recording.palette is not None,
        regions,
        guide,
    )
    write_stream(output_path, "thermal", create_thermal_dtype(len(regions)), records)


def _extract_upright_records(
    video: VideoReader,
    detector: Detector,
    options: PairOptions,
    report_progress: Callable[[float], None],
) -> Iterator[FrameRecord]:
    """Measure the RGB frames upright, and return their boxes in displayed coordinates."""
    corrector = RotationCorrector(options.rotation, detector, video.warnings, "RGB video")
    frames = map(corrector.rotate_frame, video.iter_frames(progress=report_progress))
    for record in extract_rgb_records(frames, detector):
        if "box" in record:
            record = {**record, "box": corrector.rotation.restore_box(record["box"])}
        yield record


def _open_pair(
    rgb: Path | None,
    thermal: Path,
    options: PairOptions,
    context: Context,
    colour_bar: Path | None,
) -> tuple[VideoReader | None, ThermalRecording]:
    if rgb is None:
        return None, ThermalRecording(thermal, options, context, colour_bar)
    with suppress(OSError):
        # Two uploads of one file have different paths.
        if rgb.samefile(thermal) or filecmp.cmp(rgb, thermal, shallow=False):
            raise MienError(
                "same_file",
                "The RGB video and the thermal recording are one file. Give a visible-light video "
                "as rgb and a separate thermal recording as thermal.",
            )
    try:
        recording = ThermalRecording(thermal, options, context, colour_bar)
        video = VideoReader(rgb, context.settings, "RGB video", context.thread_count, options.fps)
        return video, recording
    except MienError:
        validation.check_stream_order(rgb, options, context, colour_bar)
        raise


def _find_thermal_reference(
    rgb: Path | None,
    thermal: Path,
    recording: ThermalRecording,
    options: PairOptions,
    context: Context,
) -> FaceReference | None:
    """Return the reference face or None. Raises if wrong input or options explain its absence."""
    reference: FaceReference | None
    if options.thermal_box:
        reference = create_reference_from_box(next(iter(recording)), options.thermal_box)
    else:
        reference = select_subject(
            _iter_with_progress(recording, lambda _: context.report_progress(0))
        )
        try:
            if recording.is_8bit_greyscale:
                validation.check_not_visible_light(thermal, context, head_found=True)
            validation.check_rotation_and_polarity(recording, reference, options)
            if recording.is_8bit_greyscale and not reference:
                validation.check_not_visible_light(thermal, context, head_found=False)
        except MienError:
            if rgb:
                validation.check_stream_order(rgb, options, context)
            raise
    if reference and recording.unit == "celsius":
        validation.check_skin_temperature(reference)
    return reference


def _iter_with_progress(
    recording: ThermalRecording, report_progress: Callable[[float], None]
) -> Iterator[ThermalFrame]:
    for frame in recording:
        if frame.index % 16 == 0:
            report_progress(recording.progress_fraction)
        yield frame


def _resolve_offset(
    features_path: Path, options: PairOptions, write_thermal: Callable[[Path], None]
) -> Offset:
    """An estimate takes a thermal pass of its own, because the final pass needs the offset."""
    if options.thermal_offset != "auto":
        return Offset(seconds=options.thermal_offset, estimated=False)
    with TemporaryDirectory(dir=features_path.parent) as directory:
        write_thermal(thermal_path := Path(directory, features_path.name))
        return estimate_offset(
            read_written_arrays(features_path, "rgb", ["time", "pose"]),
            read_written_arrays(thermal_path, "thermal", ["time", "pose"]),
        )


def _describe_unused_offset(offset: Offset, options: PairOptions, has_rgb: bool) -> list[str]:
    if options.thermal_offset and not has_rgb:
        return [f"There is no RGB video, so thermal_offset={options.thermal_offset} is unused."]
    if offset.estimated and (offset.confidence or 0) < MIN_CONFIDENCE:
        return [
            "The offset between the streams could not be estimated from head motion, so 0 was "
            "used. Give thermal_offset in seconds."
        ]
    return []

"""ELAN annotation files, in EAF 3.0."""

import mimetypes
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mien.exports.exporter import Json
from mien.exports.subtitles import Cue
from mien.exports.track_edits import TrackEdits

type Tiers = Mapping[str, Iterable[Cue]]

_LINGUISTIC_TYPE = "default-lt"
_INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DOCUMENT_ATTRIBUTES = {
    "AUTHOR": "Mien",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def get_tiers(kind: str, result: Json, edits: TrackEdits | None = None) -> Tiers:
    """Return the annotations of a result by tier name. `kind` is `emotion` or `stress`."""
    if kind == "emotion":
        return _get_emotion_tiers(result, edits or TrackEdits())
    return _get_stress_tiers(result)


def _get_emotion_tiers(result: Json, edits: TrackEdits) -> Tiers:
    """Return a tier of labels for each person, and one of blinks where they have any."""
    tiers: dict[str, list[Cue]] = defaultdict(list)
    for track in result["faces"]:
        name = _INVALID_XML.sub("\ufffd", edits.get_name(track["track"]))
        tiers[name] += [Cue(x["start"], x["end"], x["label"]) for x in track["segments"]]
        if blinks := track.get("blinks"):
            tiers[f"{name} blinks"] += [Cue(time, time + 0.1, "blink") for time in blinks]
    return tiers


def _get_stress_tiers(result: Json) -> Tiers:
    """Return a tier of episodes, and one of the spans that the method was fitted to."""
    return {
        "episodes": [Cue(x["start"], x["end"], "stressed") for x in result["episodes"]],
        "spans": [
            Cue(start, min(end, result["duration"]), name)
            for name in ("baseline", "calm", "stressed")
            for start, end in result[name]
        ],
    }


def format_eaf(tiers: Tiers, media_path: PurePath) -> bytes:
    """Return an EAF document in UTF-8. `media_path` is the video, relative to the document."""
    date = datetime.now(UTC).isoformat(timespec="seconds")
    document = Element("ANNOTATION_DOCUMENT", _DOCUMENT_ATTRIBUTES, DATE=date)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    url = quote(media_path.as_posix(), errors="replace")
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"file:///{url.rpartition('/')[2]}",
        RELATIVE_MEDIA_URL=url if url.startswith("../") else f"./{url}",
        MIME_TYPE=mimetypes.guess_file_type(media_path.name)[0] or "unknown",
    )
    time_order = SubElement(document, "TIME_ORDER")
    slots: list[tuple[int, Element, str]] = []
    for name, annotations in _split_overlaps(tiers):
        tier = SubElement(document, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=_LINGUISTIC_TYPE)
        for start, end, text in annotations:
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{len(slots) // 2 + 1}",
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = _INVALID_XML.sub("\ufffd", text)
            slots += [(start, annotation, "TIME_SLOT_REF1"), (end, annotation, "TIME_SLOT_REF2")]
    for index, (time, annotation, attribute) in enumerate(sorted(slots, key=lambda x: x[0]), 1):
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=f"ts{index}", TIME_VALUE=str(time))
        annotation.set(attribute, f"ts{index}")
    SubElement(
        document,
        "LINGUISTIC_TYPE",
        LINGUISTIC_TYPE_ID=_LINGUISTIC_TYPE,
        TIME_ALIGNABLE="true",
        GRAPHIC_REFERENCES="false",
    )
    indent(document)
    encoded: bytes = tostring(document, "UTF-8", xml_declaration=True)
    return encoded


def _split_overlaps(tiers: Tiers) -> Iterator[tuple[str, list[tuple[int, int, str]]]]:
    """Convert to milliseconds. ELAN forbids overlaps in a tier, so these go to numbered tiers."""
    for name, cues in tiers.items():
        layers: list[list[tuple[int, int, str]]] = [[]]
        for cue in sorted(cues):
            start = round(cue.start * 1000)
            layer = next((x for x in layers if not x or x[-1][1] <= start), None)
            if layer is None:
                layers.append(layer := [])
            layer.append((start, max(round(cue.end * 1000), start + 1), cue.text))
        for index, layer in enumerate(layers):
            yield f"{name} ({index + 1})" if index else name, layer

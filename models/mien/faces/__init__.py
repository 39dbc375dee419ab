"""Face detection, landmarks and tracking."""

from mien.faces.detector import Detector, load_detector
from mien.faces.face import Face
from mien.faces.tracker import FaceTracker, track_faces

__all__ = ["Detector", "Face", "FaceTracker", "load_detector", "track_faces"]

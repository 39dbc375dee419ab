import pytest

from harness.clips import draw_face, make_blank_image
from mien.core.settings import LibrarySettings
from mien.faces import FaceTracker, load_detector
from mien.io.video import Frame


@pytest.fixture(scope="session")
def face():
    """The sample portrait's `Face`."""
    image = draw_face(make_blank_image(), 160, 120, side=110)
    tracker = FaceTracker(load_detector(LibrarySettings()))
    (face,) = tracker.track_frame(Frame.from_array(image[..., ::-1]))
    return face

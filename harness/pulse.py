"""Reference pulse rates of real recordings, and simulated pulse and breathing signals."""

import cv2
import numpy as np

from harness.clips import draw_face, make_blank_image

BLOOD_RGB = np.array([0.33, 0.77, 0.53])
_FACE_CENTRE, _FACE_SIDE, _IMAGE_SIZE = (96, 90), 90, (192, 192)


def compute_reference_rates(clip, frame_times, windows):
    """Return the strongest rate of the contact pulse wave in each window, in beats per minute.

    The wave in the text file beside `clip` has one value per frame, so it uses `frame_times`.
    """
    wave = np.loadtxt(clip.with_suffix(".txt"))[0]
    count = min(len(wave), len(frame_times))
    wave, times = wave[:count], np.asarray(frame_times)[:count]
    rates, references = np.arange(40, 200, 0.25), []
    for window in windows:
        is_inside = (window.start <= times) & (times < window.end)
        values = wave[is_inside] - wave[is_inside].mean()
        spectrum = np.exp(-2j * np.pi * np.outer(rates / 60, times[is_inside])) @ values
        references.append(rates[np.abs(spectrum).argmax()])
    return np.array(references)


def get_rates(windows):
    """Return each window's `bpm`, with NaN for null."""
    return np.array([window.bpm for window in windows], float)


def simulate_wave(times, bpm, phase=0.0):
    """Return an asymmetric periodic wave whose fundamental has amplitude 1."""
    angles = 2 * np.pi * bpm / 60 * np.asarray(times) + phase
    return np.sin(angles) + 0.4 * np.sin(2 * angles + 1)


def simulate_nostril_values(times, bpm, seed=0, amplitude=0.3):
    """Return degrees C: breathing of `amplitude`, under sensor noise, drift and a cooling."""
    generator = np.random.default_rng(seed)
    noise = generator.normal(0, 0.04, len(times))
    drift = generator.normal(0, 0.003, len(times)).cumsum() - 0.01 * times
    return 33 + amplitude * simulate_wave(times, bpm, generator.uniform(0, 6.3)) + noise + drift


def generate_face_frames(times, pulse=0.0, flicker=0.0, sway=0.0, is_grey=False, bpm=78):
    """Yield noisy BGR frames of the sample portrait, one for each of `times`.

    Three effects oscillate at `bpm`: `pulse` is the relative change of the face's colour along
    `BLOOD_RGB`, `flicker` that of the whole image's brightness, and `sway` the face's horizontal
    displacement in pixels.
    """
    portrait = draw_face(make_blank_image(_IMAGE_SIZE), *_FACE_CENTRE, _FACE_SIDE)
    portrait = portrait.astype(np.float32)
    mask = np.zeros((*_IMAGE_SIZE[::-1], 1), np.float32)
    cv2.ellipse(mask, _FACE_CENTRE, (36, 48), 0, 0, 360, 1, -1)
    change = portrait * (pulse * mask * BLOOD_RGB[::-1] + flicker).astype(np.float32)
    generator = np.random.default_rng(0)
    noise = generator.normal(0, 3, 8 * portrait.size).astype(np.float32)
    for value in simulate_wave(times, bpm).tolist():
        image = portrait + value * change
        if sway:
            shift = np.array([[1, 0, sway * value], [0, 1, 0]])
            image = cv2.warpAffine(image, shift, _IMAGE_SIZE, borderMode=cv2.BORDER_REPLICATE)
        offset = generator.integers(len(noise) - image.size)
        image = cv2.convertScaleAbs(image + noise[offset:][: image.size].reshape(image.shape))
        yield np.repeat(image[:, :, 1:2], 3, 2) if is_grey else image

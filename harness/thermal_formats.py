"""Writers for the layouts in which cameras and their software save thermal frames."""

import io
import zipfile

import av
import h5py
import numpy as np
import scipy.io


def write_video(path, frames, pixel_format, codec="rawvideo", container_format="avi", fps=25):
    """Write (height, width) uint16 `frames` as the bytes of `pixel_format`, without conversion."""
    height, width = frames[0].shape
    with av.open(path, "w", format=container_format) as container:
        stream = container.add_stream(codec, fps)
        stream.cctx.height, stream.cctx.width = height, width
        is_planar = pixel_format == "yuyv422" and codec == "ffv1"
        stream.cctx.pix_fmt = "yuv422p" if is_planar else pixel_format
        for pixels in frames:
            frame = av.VideoFrame(width, height, pixel_format)
            rows = np.zeros((height, frame.planes[0].line_size // 2), "<u2")
            rows[:, :width] = pixels
            frame.planes[0].update(rows.tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def encode_infiray(celsius):
    """Return (frames, 2 * height, width) uint16: a grey YUY2 picture above kelvin times 64."""
    picture = 0x8000 + np.clip((celsius - 20) * 16, 0, 255)
    return np.concatenate([picture, (celsius + 273.15) * 64], axis=1).round().astype("<u2")


def write_npz(path, *arrays, **named_arrays):
    with path.open("wb") as file:
        np.savez_compressed(file, *arrays, **named_arrays)


def write_mat(path, is_compressed=True, **arrays):
    with path.open("wb") as file:
        scipy.io.savemat(file, arrays, do_compression=is_compressed)


def write_hdf5(path, arrays, **dataset_options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **dataset_options)


def write_mat73(path, array):
    """Write `array` as MATLAB's `save -v7.3` does: after a text header, with reversed axes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("frames", data=array.T, compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def format_table(values, delimiter=",", decimal=".", line_end="\n"):
    rows = (delimiter.join(f"{value:.2f}".replace(".", decimal) for value in row) for row in values)
    return "".join(row + line_end for row in rows)


def write_members(path, members):
    """Write a zip of `members`, which maps names to text or bytes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)

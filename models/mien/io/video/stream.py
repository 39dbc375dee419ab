"""One pass over the default video stream of a container: its packets and its frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Self

import av
from av.container import InputContainer

from mien.core.settings import LibrarySettings
from mien.io.schema import KeyFrame
from mien.io.video.container import VideoFile, open_container, select_video_stream
from mien.io.video.packets import Packet

# Each decoder thread buffers frames, so without a limit memory would grow with the core count.
_MAX_DECODER_THREADS = 6


class StreamCursor:
    """An open container and its decoder. Use it as a context manager.

    Attributes
    ----------
    is_damaged : bool
        Whether a packet could not be read or decoded.
    corrupt_packet_count : int
        The number of packets that the demuxer flagged as incomplete.
    end_time : float or None
        When the last packet of any stream ends, in seconds. None before the end of the file.
    """

    def __init__(self, path: VideoFile, settings: LibrarySettings, role: str) -> None:
        self._path, self._settings, self._role = path, settings, role
        self._resources = ExitStack()
        self.is_damaged = False
        self.corrupt_packet_count = 0
        self.end_time: float | None = None
        self.byte_position = 0
        self._open_stream()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def iter_packets(self, key_frame: KeyFrame | None = None) -> Iterator[Packet]:
        """Yield the video packets from `key_frame`, by default from the beginning."""
        if key_frame is None:
            return self._demux_packets()
        try:
            timestamp = min(key_frame.pts, key_frame.dts)
            self.container.seek(timestamp, stream=self.stream)
            if packets := self._skip_to_key_frame(key_frame):
                return packets
        except av.FFmpegError, OSError:
            pass
        # The container's index is missing or wrong, but demuxing is still cheaper than decoding.
        self._resources.close()
        self._open_stream()
        return self._skip_to_key_frame(key_frame) or iter(())

    def decode_packets(
        self,
        packets: Iterable[Packet],
        thread_count: int,
        is_optional: Callable[[Packet], bool] | None = None,
    ) -> Iterator[av.VideoFrame]:
        """Yield the frames of `packets`. An optional one is skipped if no frame refers to it."""
        codec = self.stream.cctx
        # Decoder threads wait for each other's frames; one extra keeps the cores busy.
        threads = min(thread_count + 1, _MAX_DECODER_THREADS) if thread_count > 1 else 1
        codec.thread_count, codec.thread_type = threads, "AUTO"
        codec.options = {"max_pixels": str(2 * self._settings.max_pixels)}
        is_intra_only = codec.codec.intra_only
        for packet in chain(packets, [None]):
            if is_optional and packet is not None:
                if not is_intra_only:
                    codec.skip_frame = "NONREF" if is_optional(packet) else "DEFAULT"
                elif is_optional(packet):
                    continue
            try:
                yield from codec.decode(packet)
            except av.FFmpegError:
                self.is_damaged = True

    def _open_stream(self) -> None:
        with ExitStack() as stack:
            self.container: InputContainer = stack.enter_context(
                open_container(self._path, self._role)
            )
            self.stream = select_video_stream(self.container, self._role)
            self._resources = stack.pop_all()

    def _skip_to_key_frame(self, key_frame: KeyFrame) -> Iterator[Packet] | None:
        packets = self._demux_packets()
        for packet in packets:
            if packet.pts == key_frame.pts and packet.pos == key_frame.position:
                self.corrupt_packet_count = 0
                return chain([packet], packets)
            if packet.dts is not None and packet.dts > key_frame.pts:
                break
        return None

    def _demux_packets(self) -> Iterator[Packet]:
        last_packets: dict[int, Packet] = {}
        stream_index = self.stream.index
        try:
            for packet in self.container.demux():
                if not packet.size:
                    continue
                last_packets[packet.stream_index] = packet
                if packet.stream_index == stream_index:
                    self.byte_position = packet.pos or self.byte_position
                    self.corrupt_packet_count += packet.is_corrupt
                    yield packet
        except av.FFmpegError, OSError, IndexError:
            self.is_damaged = True
        self.end_time = max(
            (
                ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * float(packet.time_base)
                for packet in last_packets.values()
            ),
            default=0,
        )

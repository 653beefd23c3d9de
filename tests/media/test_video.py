import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import films
from facesig.errors import VideoError
from facesig.media import video as video_module
from facesig.media.video import Video


def panning(count=40):
    noise = np.random.default_rng(0).integers(0, 255, (64, 96 + 3 * count, 3), np.uint8)
    picture = cv2.GaussianBlur(noise, (0, 0), 1)
    return [picture[:, 3 * step : 3 * step + 96] for step in range(count)]


def read(path, every=0.2):
    with Video(path) as video:
        return list(video.frames(every)), video.damage


def flag_turn(stream, degrees, **flips):
    if int(av.__version__.partition(".")[0]) < 18:
        pytest.skip("this PyAV reads a display matrix, but can't write one")
    stream.set_display_rotation(degrees, **flips)


def spans(frames):
    return np.array([frame[:2] for frame in frames])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.flv", "libx264"),
        ("a.wmv", "wmv2"),
        ("a.mpg", "mpeg2video"),
        ("no-timestamps.h264", "libx264"),
        ("a.gif", "gif"),
    ],
)
def test_each_container_gives_the_same_times(tmp_path, name, codec):
    frames, damage = read(films.write(tmp_path / name, panning(20), codec=codec))
    starts = np.r_[np.arange(10) * 0.2, 1.9]
    np.testing.assert_allclose(spans(frames), np.c_[starts, starts + 0.1], atol=2e-3)
    assert damage is None


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("first", [0, 100])
def test_uneven_times_are_counted_from_the_start(tmp_path, suffix, first):
    times = np.array([0, 0.04, 0.08, 0.5, 3.5, 3.55, 3.7])
    frames, damage = read(films.write(tmp_path / f"a{suffix}", panning(7), times=first + times))
    expected = [[0, 0.04], [0.08, 0.5], [0.5, 3.5], [3.55, 3.7]]
    np.testing.assert_allclose(spans(frames)[:-1], expected, atol=2e-3)
    assert damage is None


@pytest.mark.parametrize("second", [0, 5000])
def test_spliced_broadcast_streams_run_on(tmp_path, second):
    parts = [
        films.write(
            tmp_path / "part.ts", panning(20), times=first + np.arange(20) / 10
        ).read_bytes()
        for first in (50, second)
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    frames, _ = read(tmp_path / "both.ts")
    assert (np.diff(spans(frames)[:, 0]) > 0).all()
    assert frames[-1].end == pytest.approx(4, abs=0.25)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_is_applied(tmp_path, turns, mirrored):
    upright = np.zeros((64, 96, 3), np.uint8)
    upright[:16, :32] = 255
    # A player turns the stored picture anticlockwise, and then mirrors it.
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns)

    def flag(stream):
        flag_turn(stream, 90 * turns, hflip=mirrored)

    frames, _ = read(films.write(tmp_path / "a.mp4", [stored] * 3, set_up=flag))
    for frame in frames:
        np.testing.assert_array_equal(frame.pixels > 128, upright > 128)


def test_wide_pixels_are_made_square_before_the_turn(tmp_path):
    def flag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        flag_turn(stream, 90)

    frames, _ = read(films.write(tmp_path / "a.mp4", panning(2), set_up=flag))
    assert frames[0].pixels.shape == (144, 64, 3)


def test_a_phones_ten_bit_hdr_is_read(tmp_path):
    def hdr(stream):
        context = stream.codec_context
        context.pix_fmt = "yuv420p10le"
        context.color_primaries, context.color_trc, context.colorspace = 9, 18, 9  # HLG

    frames, damage = read(films.write(tmp_path / "a.mov", panning(2), set_up=hdr))
    assert damage is None
    assert np.corrcoef(frames[0].pixels[..., 1].ravel(), panning(2)[0][..., 1].ravel())[0, 1] > 0.6


@pytest.mark.parametrize(
    ("matrix", "levels", "stored"),
    [
        pytest.param(8, 2, (110, 118, 208), id="YCgCo"),
        pytest.param(8, 1, (110, 119, 198), id="YCgCo, limited range"),
        pytest.param(10, 2, (123, 84, 180), id="BT.2020 with constant luminance"),
    ],
)
def test_rare_colour_matrices_are_read(tmp_path, matrix, levels, stored):
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        stream = file.add_stream("ffv1", rate=10)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 32, 32, "yuv444p"
        frame = av.VideoFrame.from_ndarray(
            np.tile(np.uint8(stored), (32, 32, 1)).T.copy(), "yuv444p"
        )
        for tagged in (context, frame):
            tagged.colorspace, tagged.color_range = matrix, levels
        file.mux(stream.encode(frame) + stream.encode())
    (frame,), damage = read(tmp_path / "a.mkv")
    assert damage is None
    assert frame.pixels[9, 9].tolist() == pytest.approx((200, 100, 40), abs=4 if matrix == 8 else 9)


def with_sound(path, seconds, *, frames=(), cover=False):
    with av.open(str(path), "w") as file:
        sound = file.add_stream("flac" if cover else "aac", rate=8000, layout="mono")
        if frames:
            picture = file.add_stream("mjpeg" if cover else "libx264", rate=films.RATE)
            picture.codec_context.height, picture.codec_context.width = frames[0].shape[:2]
            if cover:
                picture.codec_context.pix_fmt = "yuvj420p"
                picture.disposition = av.stream.Disposition.attached_pic.value
            for pixels in frames:
                file.mux(picture.encode(av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")))
            file.mux(picture.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.int16), layout="mono")
        silence.rate, silence.pts = 8000, 0
        file.mux(sound.encode(silence) + sound.encode())
    return path


@pytest.mark.parametrize("cover", [False, True])
def test_sound_alone_is_no_video_even_with_cover_art(tmp_path, cover):
    with pytest.raises(VideoError, match="only sound"):
        Video(with_sound(tmp_path / "a.mp4", 1, frames=panning(1) * cover, cover=cover))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path, suffix):
    frames, damage = read(with_sound(tmp_path / f"a{suffix}", 5, frames=panning(10)))
    assert damage is None
    assert frames[-1].end == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_file_cut_short_gives_its_start_and_says_so(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = films.write(tmp_path / name, panning(), options=options)
    os.truncate(path, path.stat().st_size * 2 // 3)
    frames, damage = read(path)
    assert 1 < frames[-1].end < 3.5
    assert "breaks off" in damage


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("live.webm", {"codec": "libvpx", "options": {"live": "1"}}),
        ("live.mkv", {"options": {"live": "1"}}),
        ("a.ogv", {"codec": "libvpx"}),
        ("a.mxf", {"codec": "mpeg2video", "rate": 25}),
        ("a.ivf", {"codec": "libvpx"}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.mjpeg", {"codec": "mjpeg"}),
        ("a.gif", {"codec": "gif"}),
    ],
)
def test_a_cut_shows_in_these_formats_too(tmp_path, name, how):
    path = films.write(tmp_path / name, panning(), **how)
    size = path.stat().st_size
    assert read(path)[1] is None
    for share in (0.77, 0.71, 0.67, 0.59):
        os.truncate(path, int(size * share))
        frames, damage = read(path)
        assert frames and damage


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_reading_goes_on_past_damage(tmp_path, name):
    path = films.write(tmp_path / name, panning(60))
    data = bytearray(path.read_bytes())
    start, length = len(data) * 4 // 10, len(data) // 6
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    frames, damage = read(path)
    assert frames[-1].end == pytest.approx(6)
    assert np.diff(spans(frames)).max() < 0.11  # no frame stands in for the lost ones
    assert "damaged after" in damage


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b"not a video" * 99, "neither a video"), (None, "No such file")],
)
def test_what_is_no_video_is_refused(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(VideoError, match=reason):
        Video(tmp_path / "a.mp4")


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    def entitle(stream):
        stream.container.metadata["title"] = stream.metadata["title"] = "Zo? at home"

    path = films.write(tmp_path / "clip.mkv", panning(10), set_up=entitle)
    whole = spans(read(path)[0])
    assert b"Zo? at" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Zo? at", "Zoë at".encode("cp1252")))
    np.testing.assert_array_equal(spans(read(path)[0]), whole)


def test_huge_frames_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(video_module, "MAX_PIXELS", 1000)
    with pytest.raises(VideoError, match="over the limit"):
        Video(films.write(tmp_path / "a.mp4", panning(2)))


@pytest.mark.parametrize("name", ["concat:b.ts|b.ts", "file:b.ts", "10:30 Zoë %03d?.ts", "-"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    films.write("b.ts", panning(20))
    films.write(name, panning(5), format="mpegts")
    assert read(name)[0][-1].end == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile b.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nb.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(tmp_path, name, text):
    films.write(tmp_path / "b.ts", panning(5))
    (tmp_path / name).write_text(text)
    with pytest.raises(VideoError, match="neither a video"):
        Video(tmp_path / name)

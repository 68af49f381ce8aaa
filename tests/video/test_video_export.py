"""Exports: resuming, replacing, ranges, workers, projects and the commands."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_rejected, compute_ab, run_command
from PIL import Image
from video_clips import (
    colorize_all,
    export_clip,
    make_dissolve,
    make_pan,
    read_frame_times,
    read_frames,
    read_packets,
    swap_red_and_blue,
    to_grays,
    write_video,
)

from chromist import ChromistError, Guides, Hint
from chromist.cli.video import run_shots, run_video
from chromist.video.clip import VideoClip
from chromist.video.project import VideoProject

TRUTH, CAT = make_pan("astronaut", 14), make_pan("chelsea", 14)
GRAYS, KEYS = to_grays(TRUTH), {0: TRUTH[0]}
# A scene, a cutaway, and the scene again.
REEL = GRAYS[:5] + to_grays(CAT[:4]) + GRAYS[9:]


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def source():
    return write_video(Path("in.mp4"), GRAYS, audio_encoder="aac")


@pytest.fixture
def reel():
    Path("in").mkdir()
    for number, frame in enumerate(REEL, 5):
        Image.fromarray(frame).save(f"in/reel2_{number}.tif")
    return Path("in")


def invoke_with_kernel(command, arguments):
    command.main([*arguments.split(), "--engine", "kernel"], standalone_mode=False)


def read_directory(directory):
    return np.array([Image.open(path) for path in sorted(Path(directory).iterdir())])


def export_partly(*arguments):
    def interrupt_export(stage, fraction):
        if stage == "Colouring" and fraction > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export_clip(*arguments, progress=interrupt_export)


def test_finished_export_leaves_only_its_output(source):
    export_clip(source, "out.mp4", KEYS)
    assert sorted(path.name for path in Path().iterdir()) == ["in.mp4", "out.mp4"]


@pytest.mark.parametrize(("output", "read"), [("out.mp4", read_frames), ("out", read_directory)])
def test_resumed_export_skips_finished_chunks_and_gives_the_same_frames(source, output, read):
    export_partly(source, output, KEYS)
    assert not Path("out.mp4").exists()
    stages = []
    export_clip(source, output, KEYS, lambda stage, _: stages.append(stage))
    assert stages.count("Colouring") == 8
    np.testing.assert_array_equal(read(output), read(export_clip(source, f"whole_{output}", KEYS)))


@pytest.mark.parametrize(("output", "read"), [("out.mp4", read_frames), ("out.2/", read_directory)])
def test_changed_keyframes_discard_finished_chunks(source, output, read):
    export_partly(source, output, KEYS)
    export_clip(source, output, {0: swap_red_and_blue(TRUTH[0])})
    red, _, blue = read(output)[0].mean(axis=(0, 1))
    assert blue > red + 10


def test_frame_directory_of_another_video_is_rejected(source):
    export_partly(source, "out", KEYS)
    with pytest.raises(ChromistError, match="different input"):
        export_clip(write_video(Path("other.mp4"), to_grays(CAT[:2])), "out")


def test_retouched_frame_is_not_replaced(reel):
    export_clip(reel, "out", KEYS, frame_slice=slice(2))
    Image.fromarray(CAT[0]).save("out/000001.png")
    with pytest.raises(ChromistError, match=r"000001\.png exists"):
        export_clip(reel, "out")


def test_concurrent_export_to_one_output_is_rejected(source):
    errors = []

    def start_second_export(stage, fraction):
        if stage == "Colouring" and not errors:
            with pytest.raises(ChromistError) as error:
                export_clip(source, "out.mp4")
            errors.append(error)

    export_clip(source, "out.mp4", KEYS, start_second_export)
    assert errors[0].match("another Chromist run")
    assert len(read_frames("out.mp4")) == 14


def test_frame_range_has_the_colors_of_the_whole_export():
    truth = make_dissolve(TRUTH, CAT, 6)
    source, keys = (
        write_video(Path("in.mp4"), to_grays(truth)),
        {2: truth[2], 6: truth[6], 20: truth[20]},
    )
    expected = read_directory(export_clip(source, "whole", keys))
    for start, stop in [(1, 4), (4, 12), (12, 22)]:
        part = export_clip(source, f"part{start}", keys, frame_slice=slice(start, stop))
        np.testing.assert_array_equal(read_directory(part), expected[start:stop])


def test_frame_range_starts_at_zero_with_its_own_audio(source):
    invoke_with_kernel(run_video, "in.mp4 -o out.mp4 --frames 6:9")
    assert read_frame_times("out.mp4") == [Fraction(1001 * index, 30000) for index in range(3)]
    input_times = {content: seconds for seconds, content in read_packets(source, "audio")}
    packets = read_packets("out.mp4", "audio")
    assert [input_times[content] - seconds for seconds, content in packets] == pytest.approx(
        [6 * 1001 / 30000] * len(packets), abs=1e-4
    )
    assert packets[-1][0] == pytest.approx(0.09, abs=0.015)


def test_worker_processes_give_the_same_frames(reel):
    parallel = read_frames(
        export_clip(reel, "parallel.mkv", KEYS, codec_name="ffv1", worker_count=2)
    )
    serial = read_frames(export_clip(reel, "serial.mkv", KEYS, codec_name="ffv1", worker_count=1))
    np.testing.assert_allclose(parallel, serial, atol=1)


def test_dask_cluster_gives_the_same_frames(reel):
    distributed = pytest.importorskip("distributed")
    settings = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        export_clip(reel, "out", KEYS, scheduler_address=cluster.scheduler_address)
    np.testing.assert_allclose(read_directory("out"), colorize_all(REEL, KEYS), atol=1)


def test_shots_command_lists_shots_and_scenes(reel, capsys):
    invoke_with_kernel(run_shots, "in")
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()[1:]]
    assert [(row[2], row[3], row[5]) for row in rows] == [
        ("0", "4", "1"),
        ("5", "8", "2"),
        ("9", "13", "1"),
    ]


def test_shots_command_does_not_replace_keyframes(reel):
    invoke_with_kernel(run_shots, "in -o keys")
    with pytest.raises(ChromistError, match="exists already"):
        invoke_with_kernel(run_shots, "in -o keys")


def test_keys_directory_uses_colored_files_and_skips_untouched_ones(reel):
    invoke_with_kernel(run_shots, "in -o keys")
    first, second, _ = sorted(Path("keys").iterdir())
    Image.fromarray(TRUTH[int(first.stem)]).save(first)
    second.with_suffix(".csv").write_text("x,y,color\n50,50,teal\n")
    invoke_with_kernel(run_video, "in -o out --keys keys")
    keys = {int(first.stem): first, int(second.stem): second.with_suffix(".csv")}
    np.testing.assert_array_equal(read_directory("out"), colorize_all(REEL, keys))


def test_keys_directory_without_a_key_is_rejected(reel):
    invoke_with_kernel(run_shots, "in -o keys")
    with pytest.raises(ChromistError, match="has no key"):
        invoke_with_kernel(run_video, "in -o out --keys keys")


def test_decimal_ntsc_rate_is_exact(reel):
    invoke_with_kernel(run_video, "in -o out.mp4 --fps 29.97 --frames :3")
    assert read_frame_times("out.mp4") == [Fraction(1001 * index, 30000) for index in range(3)]


def test_contact_sheet_has_a_row_for_each_shot(reel):
    Image.fromarray(swap_red_and_blue(CAT[0])).save("cat.png")
    invoke_with_kernel(run_video, "in -o out.mp4 --key 5=cat.png --contact-sheet sheet.png")
    rows = np.split(np.asarray(Image.open("sheet.png")), 3)
    assert [compute_ab(row)[..., 1].mean() < -10 for row in rows] == [False, True, False]


PROJECT = VideoProject(
    keyframes={2: Guides([Hint(70, 110, "blue")]), 6: CAT[1]}, strength=0.8, engine="kernel"
)


def test_command_renders_a_saved_project_as_the_preview(reel):
    PROJECT.save("reel.json")
    invoke_with_kernel(run_video, "in -o out --project reel.json")
    with VideoClip(reel) as clip:
        preview = list(clip.iter_preview(PROJECT, range(3, 12), max_side=160))
    np.testing.assert_array_equal(read_directory("out")[3:12], preview)


def test_strength_option_overrides_the_project(reel):
    replace(PROJECT, strength=0).save("reel.json")
    invoke_with_kernel(run_video, "in -o out --project reel.json --strength 1 --frames 6:7")
    assert np.abs(read_directory("out")[0] - CAT[1].astype(int)).mean() < 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('"version": 2', "newer Chromist"),
        ('"version": 1, "speed": 1', "unknown key 'speed'"),
        ('"version": 1, "strength": 9', "strength"),
        ('"version": 1, "keyframes": {"-1": "a.png"}', "frame index"),
        ('"version": 1, "keyframes": {"1": {}}', "keyframe '1': is not a project"),
    ],
)
def test_invalid_project_is_rejected(fields, message):
    Path("reel.json").write_text(f'{{"format": "chromist-video-project", {fields}}}')
    with pytest.raises(ChromistError, match=message):
        VideoProject.load("reel.json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.mkv -o out.mp4 --key 14=key.png", "past the end; the last frame is 13"),
        ("in.mkv -o out.mp4 --key 0=square.png", "square.png.*not the shape"),
        ("in.mkv -o in.mkv", "is an input"),
        ("in.mkv -o out.mp4 --key 0=key.png --contact-sheet key.png", "is an input"),
        ("in.mkv -o out.mp4 --codec prores", "cannot hold prores"),
        ("in.mkv -o out/ --contact-sheet out/000001.png", "would pass for a frame"),
        ("in.mkv -o out.mp4 --reference key.png", "accepts no reference"),
        ("in.mkv -o out.avi", "must end in"),
        ("in.mkv -o out.mp4 --frames 5", "A:B"),
        ("in.mkv -o out.mp4 --frames 20:30", "within 0:14"),
        ("in.mkv -o out.mp4 --strength 3", "strength"),
        ("cut.mkv -o out.mp4", "cut.mkv.*incomplete"),
    ],
)
def test_invalid_input_writes_nothing(arguments, message):
    content = write_video(Path("in.mkv"), GRAYS, timestamps=range(0, 42000, 3000)).read_bytes()
    Path("cut.mkv").write_bytes(content[: len(content) * 9 // 10])
    Image.fromarray(TRUTH[0]).save("key.png")
    Image.fromarray(TRUTH[0][:, :128]).save("square.png")
    expected_paths = set(Path().iterdir())
    with pytest.raises(ChromistError, match=message):
        invoke_with_kernel(run_video, arguments)
    assert set(Path().iterdir()) == expected_paths


def test_command_reports_a_file_that_is_no_video_in_one_line():
    Path("text.mp4").write_text("text")
    assert_rejected(run_command("video", "text.mp4", "-o", "out.mp4"), "text.mp4", "not a video")

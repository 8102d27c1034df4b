"""Every feature on small and large inputs, through the API (warm, one core) and the command (whole process)."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import av
from PIL import Image

import facefit
from benchmarks.common import data_folder, one_core, table
from benchmarks.timing import milliseconds
from facefit.drawing import draw_faces
from facefit.images import read_image


def photos(data: Path, test: facefit.Dataset) -> dict[str, Image.Image]:
    crew, crowd = Image.open(data / "photos/crew_3.jpg"), Image.new("RGB", (2000, 2000))
    for place, sample in enumerate(test[::6][:100]):
        crowd.paste(Image.open(sample.image).resize((200, 200)), (place % 10 * 200, place // 10 * 200))
    thumbnail = Image.open(test[0].image).convert("RGB").resize((96, 96))
    return {"thumbnail": thumbnail, "24 megapixels": crew.resize((6000, 4000)), "crowd of 100": crowd}


def write_video(source: Path, target: Path, size: tuple[int, int]) -> int:
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.width, stream.height = size
        frames = [frame.to_ndarray(format="rgb24") for frame in old.decode(video=0)]
        for frame in [*(av.VideoFrame.from_ndarray(frame) for frame in frames), None]:
            new.mux(stream.encode(frame))
    return len(frames)


def command(*arguments: object) -> str:
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "facefit", *map(str, arguments)], capture_output=True, check=True)
    return f"{perf_counter() - start:.2f}"


def once(call, *arguments: object, rounds: int = 3) -> str:
    return f"{milliseconds(call, *([argument] for argument in arguments), rounds=rounds):.1f}"


def main(data: Path, scratch: Path) -> None:
    one_core()
    model, test, rows = facefit.load(), facefit.read_dataset(data / "300w/test"), []
    for name, photo in photos(data, test).items():
        photo.save(path := scratch / f"{name}.jpg", quality=90)
        faces = model.detect(picture := read_image(path))
        api = [once(read_image, path), once(model.detect, picture), once(model.align, picture, faces.boxes)]
        api += [once(faces.crop, picture, "arcface"), once(draw_faces, picture, faces)]
        commands = [
            ["detect", path],
            ["detect", path, "--draw", scratch / "drawn"],
            ["crop", path, "-o", scratch / name],
        ]
        rows.append([name, len(faces), *api, *(command(*words) for words in commands)])
    api = [f"{step}, ms" for step in ("decode", "`detect`", "`align`", "crop", "draw")]
    table(["Photo", "faces", *api, "`facefit detect`, s", "with `--draw`, s", "`facefit crop`, s"], rows)

    rows = []
    for size in (320, 240), (3840, 2160):
        count = write_video(data / "videos/sign_eat.mkv", path := scratch / f"{size[0]}.mp4", size)
        each = milliseconds(lambda path: sum(1 for _ in facefit.track(path)), [path], rounds=1) / count
        drawn = command("track", path, "--draw", path.with_suffix(".drawn.mp4"))
        rows.append([f"{size[0]}×{size[1]}, {count} frames", f"{each:.1f}", command("track", path), drawn])
    table(["Video", "decode and track, ms a frame", "`facefit track`, s", "with `--draw`, s"], rows)

    wings, rows = facefit.read_dataset(data / "wings/landmark-examples/tps-example.tps"), []
    for count in 100, 100_000:
        many = replace(wings, samples=[wings[index % len(wings)] for index in range(count)])
        for suffix in ".tps", ".coco.json":
            start = perf_counter()
            facefit.write_dataset(many, path := scratch / f"{count}{suffix}")
            middle = perf_counter()
            facefit.read_dataset(path)
            times = [f"{middle - start:.2f}", f"{perf_counter() - middle:.2f}"]
            rows.append([f"{count:,} records, `{suffix}`", *times, command("convert", path, f"{path}.csv")])
    table(["Annotations of 12 points", "write, s", "read, s", "`facefit convert`, s"], rows)

    each = milliseconds(facefit.evaluate, [model], [test], rounds=1) / 1000
    reported = command("evaluate", data / "300w/test", "--report", scratch / "report.html")
    table(
        ["Evaluation", "`evaluate`, s", "`facefit evaluate --report`, s"],
        [[f"{len(test)} faces", f"{each:.2f}", reported]],
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(data_folder(), Path(folder))

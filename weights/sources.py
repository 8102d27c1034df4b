"""The public photos and models that the weights are built from: where each lies, whose it is, and its terms.

`python -m weights.sources WORK` copies them from GitHub into WORK/photos, and goes on where it stopped.
"""

import subprocess
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

NON_COMMERCIAL = "non-commercial"
NOT_STATED = "not stated"
_PICTURES = (".jpg", ".jpeg", ".png")
_HELD_OUT_EVERY = 10


@dataclass(frozen=True)
class Source:
    """The files below `path` in a repository at a commit, that match `pattern`."""

    name: str
    terms: str
    repository: str
    commit: str
    path: str
    pattern: str = "*"

    def folder(self, work: Path) -> Path:
        return work / "photos" / self.name

    def file(self, work: Path) -> Path:
        """For a source that is one file."""
        return self.folder(work) / PurePosixPath(self.path).name

    def pictures(self, work: Path) -> list[Path]:
        pictures = sorted(path for path in self.folder(work).rglob("*") if path.suffix.lower() in _PICTURES)
        if not pictures:
            raise SystemExit(f"{self.folder(work)} holds no pictures; run `python -m weights.sources {work}`")
        return pictures

    def tenth(self, work: Path, picture: Path) -> int:
        """0 to 9, by the picture's name alone, so that splits stay as they are."""
        return tenth(picture.relative_to(self.folder(work)).as_posix())


def tenth(name: str) -> int:
    return zlib.crc32(name.encode()) % _HELD_OUT_EVERY


# Of WIDER, tenth 0 is not copied at all. Tenth 1, of any source, only measures; tenth 2 calibrates.
UNUSED, MEASURING, CALIBRATING = range(3)

FAIRFACE = Source(
    "fairface",
    "CC BY 4.0",
    "daryataratynova/fairface_deepface",
    "b56aa8fa7b92",
    "fairface-img-margin125-trainval/val",
)
WIDER = Source("wider", "CC BY-NC-ND", "Yusepp/YOLOv8-Face", "4ed272df", "WIDER_val/images")
WIDER_BOXES = Source(
    "wider_boxes", "CC BY-NC-ND", "jainnami/wider-faces", "07602dea", "wider_face_annotations.zip"
)
MASK_SCENES = Source(
    "mask_scenes", NON_COMMERCIAL, "iAmEthanMai/mask-detection-dataset", "c5d6b886a940", "data"
)
OBJECTS = Source("objects", "CC BY 2.0", "ZhengyuZhao/Targeted-Tansfer", "ae67d1be8386", "dataset")
FLOWERS = Source(
    "flowers",
    "CC BY 2.0",
    "nairshanker/Final_RICEproject_ImageRecognition_flowers",
    "fdef40c52e67",
    "flower_photos",
)
PETS = Source(
    "pets", NOT_STATED, "chanakya2734/Image-classification-using-CNN", "bf746c6e53f1", "dataset/training_set"
)
PORTRAITS = (
    FAIRFACE,
    Source(
        "genki",
        NOT_STATED,
        "Brandon-BUPT/Smile-recognition-with-CNN-Based-on-GENKi4K",
        "4db94fcfa41b",
        "Data/genki4k",
    ),
    Source(
        "portraits_256",
        NOT_STATED,
        "ShwetaPatil2005/deepfake-image-detection",
        "e556b33d8d72",
        "dataset/real",
    ),
    Source(
        "portraits_600",
        NOT_STATED,
        "Ilakiyakannan36/Deepfake-image-detection-system",
        "0fed6ffbde46",
        "Data/real_images",
    ),
    Source(
        "closed_eyes",
        NOT_STATED,
        "jesusmartinoza/Open-eyes-using-Pix2Pix",
        "41bd8f73e63c",
        "closed_eyes_dataset",
    ),
    Source("yawns", NOT_STATED, "DJ111980/yawn-detection-mlp", "843f3de2fdfc", "datasets", "yawn/*"),
    Source("emotions", NOT_STATED, "allenyllee/Emotion_Recognition_python", "62239d6d3535", "dataset"),
    Source(
        "celeba", NON_COMMERCIAL, "ShaharKSegal/CelebA_Samples", "2a68dac53f1a", "celeba_identity_samples"
    ),
)

MEDIAPIPE = Source(
    "mediapipe", "Apache-2.0", "Saganaki22/GNM-Studio", "b8763ba4d67d", "public/models/face_landmarker.task"
)
PFLD = Source(
    "pfld",
    NON_COMMERCIAL,
    "AnthonyF333/PFLD_GhostOne",
    "7061b5649ffd",
    "onnx_models/PFLD_GhostOne_112_1_opt_sim.onnx",
)
HEAD = Source("head", "MIT", "ICT-VGL/ICT-FaceKit", "da5f95a607f5", "FaceXModel")

# These only measure.
FAIRFACE_GROUPS = Source(
    "fairface_labels", "CC BY 4.0", "tayo2910/gee", "65d3ad850501", "fairface_label_val.csv"
)
SKIN_TYPES = Source(
    "skin_types",
    NOT_STATED,
    "amazon-science/widerface-demographics",
    "0de13ca0feec",
    "annotations/demographics_val.csv",
)
REAL_MASKS = Source(
    "real_masks", NOT_STATED, "chandrikadeb7/Face-Mask-Detection", "7e500749401b", "dataset/with_mask"
)
TALKING = Source(
    "talking", NOT_STATED, "KwaiVGI/LivePortrait", "1986663be3b6", "assets/examples/driving", "*.mp4"
)
PROFILE_CLIP = Source(
    "profile_clip",
    NOT_STATED,
    "ageitgey/face_recognition",
    "2e2dccea9dd0",
    "examples/short_hamilton_clip.mp4",
)
FG_NET = Source("fg_net", NOT_STATED, "michael-suggs/py-FGNET", "cc6c2c8", "FGNET")
WINKS = Source("winks", NOT_STATED, "leecarraher/pattern_recognition", "b072a1f88e7b", "yalefaces", "*.wink")
MOUSE = Source(
    "mouse", "LGPL-3.0", "DeepLabCut/DeepLabCut", "2df0f46c8c8c", "examples/openfield-Pranav-2018-10-30"
)

SOURCES = (
    *(*PORTRAITS, WIDER, WIDER_BOXES, MASK_SCENES, OBJECTS, FLOWERS, PETS, MEDIAPIPE, PFLD, HEAD),
    *(FAIRFACE_GROUPS, SKIN_TYPES, REAL_MASKS, TALKING, PROFILE_CLIP, FG_NET, WINKS, MOUSE),
)


def _is_wanted(source: Source, name: str) -> bool:
    is_unused = source is WIDER and tenth(name) == UNUSED
    is_altered_copy = "_aug_" in name
    return PurePosixPath(name).match(source.pattern) and not is_unused and not is_altered_copy


def download(source: Source, work: Path) -> None:
    folder = source.folder(work)
    if folder.exists():
        return
    clone = work / "clones" / source.name
    if not clone.exists():
        subprocess.run(
            ["git", "clone", "--bare", f"https://github.com/{source.repository}", clone], check=True
        )
    git = ["git", "--git-dir", str(clone)]
    listing = subprocess.check_output([*git, "ls-tree", "-rz", source.commit, "--", source.path], text=True)
    partial = folder.with_suffix(".part")
    with subprocess.Popen(
        [*git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as blobs:
        for entry in listing.split("\0")[:-1]:
            description, path = entry.split("\t")
            name = path[len(source.path) + 1 :] or PurePosixPath(path).name
            if _is_wanted(source, name):
                blobs.stdin.write(f"{description.split()[2]}\n".encode())
                blobs.stdin.flush()
                size = int(blobs.stdout.readline().split()[2])
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                (partial / name).write_bytes(blobs.stdout.read(size + 1)[:size])
    partial.rename(folder)


if __name__ == "__main__":
    for each in SOURCES:
        download(each, Path(sys.argv[1]))

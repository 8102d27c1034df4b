"""The public photos and models that the weights are built from: where each lies, whose it is, and its terms."""

import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

NON_COMMERCIAL = "non-commercial"
NOT_STATED = "terms not stated"
OPEN_TERMS = ("CC BY 2.0", "CC BY 4.0", "MIT", "Apache-2.0")  # any others count as excluding commercial use

_PICTURES = (".jpg", ".jpeg", ".png")
_HELD_OUT_EVERY = 10


@dataclass(frozen=True)
class Source:
    """Its files lie in WORK/photos, under its name."""

    name: str
    title: str
    terms: str

    def __str__(self) -> str:
        return f"{self.title} ({self.terms})"

    @property
    def is_open(self) -> bool:
        return self.terms in OPEN_TERMS

    def folder(self, work: Path) -> Path:
        return work / "photos" / self.name

    def pictures(self, work: Path) -> list[Path]:
        pictures = sorted(path for path in self.folder(work).rglob("*") if path.suffix.lower() in _PICTURES)
        if not pictures:
            raise SystemExit(
                f"{self.folder(work)} holds no pictures; run `python -m weights.download {work}`"
            )
        return pictures

    def name_of(self, work: Path, picture: Path) -> str:
        return picture.relative_to(self.folder(work)).as_posix()

    def tenth(self, work: Path, picture: Path) -> int:
        """0 to 9, by the picture's name alone, so that splits stay as they are."""
        return tenth(self.name_of(work, picture))


@dataclass(frozen=True)
class Published(Source):
    """The files below `path` that match `pattern`, in a `version` of what is published under `place`."""

    place: str
    version: str
    path: str
    pattern: str = "*"

    def file(self, work: Path) -> Path:
        """For a source that is one file."""
        return self.folder(work) / PurePosixPath(self.path).name


class OnGitHub(Published):
    """In a repository, at a commit."""


class InWheel(Published):
    """In a Python package."""


class OnModelHub(Published):
    """In a repository of Hugging Face."""


def tenth(name: str) -> int:
    return zlib.crc32(name.encode()) % _HELD_OUT_EVERY


# Of WIDER, tenth 0 is not copied at all. Tenth 1, of any source, only measures; tenth 2 calibrates.
UNUSED, MEASURING, CALIBRATING = range(3)

FAIRFACE = OnGitHub(
    "fairface",
    "FairFace, by Kärkkäinen and Joo",
    "CC BY 4.0",
    "daryataratynova/fairface_deepface",
    "b56aa8fa7b92",
    "fairface-img-margin125-trainval/val",
)
WIDER = OnGitHub("wider", "WIDER FACE", "CC BY-NC-ND", "Yusepp/YOLOv8-Face", "4ed272df", "WIDER_val/images")
WIDER_BOXES = OnGitHub(
    "wider_boxes",
    "WIDER FACE's boxes",
    "CC BY-NC-ND",
    "jainnami/wider-faces",
    "07602dea",
    "wider_face_annotations.zip",
)
MASK_SCENES = OnGitHub(
    "mask_scenes",
    "Scenes with masks",
    NON_COMMERCIAL,
    "iAmEthanMai/mask-detection-dataset",
    "c5d6b886a940",
    "data",
)
OBJECTS = OnGitHub(
    "objects",
    "Flickr photos of objects",
    "CC BY 2.0",
    "ZhengyuZhao/Targeted-Tansfer",
    "ae67d1be8386",
    "dataset",
)
FLOWERS = OnGitHub(
    "flowers",
    "Flickr photos of flowers",
    "CC BY 2.0",
    "nairshanker/Final_RICEproject_ImageRecognition_flowers",
    "fdef40c52e67",
    "flower_photos",
)
PETS = OnGitHub(
    "pets",
    "Photos of cats and dogs",
    NOT_STATED,
    "chanakya2734/Image-classification-using-CNN",
    "bf746c6e53f1",
    "dataset/training_set",
)
PORTRAITS = (
    FAIRFACE,
    OnGitHub(
        "genki",
        "GENKI-4K",
        NOT_STATED,
        "Brandon-BUPT/Smile-recognition-with-CNN-Based-on-GENKi4K",
        "4db94fcfa41b",
        "Data/genki4k",
    ),
    OnGitHub(
        "portraits_256",
        "Small portraits",
        NOT_STATED,
        "ShwetaPatil2005/deepfake-image-detection",
        "e556b33d8d72",
        "dataset/real",
    ),
    OnGitHub(
        "portraits_600",
        "Large portraits",
        NOT_STATED,
        "Ilakiyakannan36/Deepfake-image-detection-system",
        "0fed6ffbde46",
        "Data/real_images",
    ),
    OnGitHub(
        "closed_eyes",
        "Closed Eyes in the Wild",
        NOT_STATED,
        "jesusmartinoza/Open-eyes-using-Pix2Pix",
        "41bd8f73e63c",
        "closed_eyes_dataset",
    ),
    OnGitHub(
        "yawns", "Yawns", NOT_STATED, "DJ111980/yawn-detection-mlp", "843f3de2fdfc", "datasets", "yawn/*"
    ),
    OnGitHub(
        "emotions", "Emotions", NOT_STATED, "allenyllee/Emotion_Recognition_python", "62239d6d3535", "dataset"
    ),
    OnGitHub(
        "celeba",
        "CelebA",
        NON_COMMERCIAL,
        "ShaharKSegal/CelebA_Samples",
        "2a68dac53f1a",
        "celeba_identity_samples",
    ),
)

MEDIAPIPE = OnGitHub(
    "mediapipe",
    "MediaPipe's Face Landmarker, by Google",
    "Apache-2.0",
    "Saganaki22/GNM-Studio",
    "b8763ba4d67d",
    "public/models/face_landmarker.task",
)
HEAD = OnGitHub(
    "head",
    "ICT-FaceKit, by the USC Institute for Creative Technologies",
    "MIT",
    "ICT-VGL/ICT-FaceKit",
    "da5f95a607f5",
    "FaceXModel",
)
BLAZEFACE = InWheel(
    "blazeface",
    "MediaPipe's full-range face detector, by Google",
    "Apache-2.0",
    "mediapipe",
    "0.10.21",
    "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite",
)
HAIR = OnGitHub(
    "hair",
    "MediaPipe's hair segmenter, by Google",
    "Apache-2.0",
    "google-ai-edge/mediapipe",
    "d68f5e416",
    "mediapipe/models/hair_segmentation.tflite",
)
DINOV2 = OnModelHub("dinov2", "DINOv2-small, by Meta", "Apache-2.0", "facebook/dinov2-small", "main", "")

# These are not downloaded.
DATA = Source("data", "300W, MERL-RAV and ImageNet photos", NON_COMMERCIAL)
EARLIER_MODEL = Source("bundled", "An earlier facefit model", NON_COMMERCIAL)
YUNET = Source("yuface", "YuNet", NON_COMMERCIAL)

# These only measure.
FAIRFACE_GROUPS = OnGitHub(
    "fairface_labels",
    "FairFace's groups",
    "CC BY 4.0",
    "tayo2910/gee",
    "65d3ad850501",
    "fairface_label_val.csv",
)
SKIN_TYPES = OnGitHub(
    "skin_types",
    "WIDER FACE's skin types",
    NOT_STATED,
    "amazon-science/widerface-demographics",
    "0de13ca0feec",
    "annotations/demographics_val.csv",
)
REAL_MASKS = OnGitHub(
    "real_masks",
    "Portraits with masks",
    NOT_STATED,
    "chandrikadeb7/Face-Mask-Detection",
    "7e500749401b",
    "dataset/with_mask",
)
TALKING = OnGitHub(
    "talking",
    "Clips of people talking",
    NOT_STATED,
    "KwaiVGI/LivePortrait",
    "1986663be3b6",
    "assets/examples/driving",
    "*.mp4",
)
PROFILE_CLIP = OnGitHub(
    "profile_clip",
    "A clip with a profile",
    NOT_STATED,
    "ageitgey/face_recognition",
    "2e2dccea9dd0",
    "examples/short_hamilton_clip.mp4",
)
FG_NET = OnGitHub("fg_net", "FG-NET", NOT_STATED, "michael-suggs/py-FGNET", "cc6c2c8", "FGNET")
WINKS = OnGitHub(
    "winks",
    "Yale's winks",
    NOT_STATED,
    "leecarraher/pattern_recognition",
    "b072a1f88e7b",
    "yalefaces",
    "*.wink",
)
MOUSE = OnGitHub(
    "mouse",
    "DeepLabCut's mouse",
    "LGPL-3.0",
    "DeepLabCut/DeepLabCut",
    "2df0f46c8c8c",
    "examples/openfield-Pranav-2018-10-30",
)

PUBLISHED = (
    *(
        *PORTRAITS,
        WIDER,
        WIDER_BOXES,
        MASK_SCENES,
        OBJECTS,
        FLOWERS,
        PETS,
        MEDIAPIPE,
        HEAD,
        BLAZEFACE,
        HAIR,
        DINOV2,
    ),
    *(FAIRFACE_GROUPS, SKIN_TYPES, REAL_MASKS, TALKING, PROFILE_CLIP, FG_NET, WINKS, MOUSE),
)
SOURCES = {source.name: source for source in (*PUBLISHED, DATA, EARLIER_MODEL, YUNET)}

"""The few things that must be known about an HLS playlist to relay it (RFC 8216)."""

import re
from collections.abc import Callable
from dataclasses import dataclass

SIGNATURE = b"#EXTM3U"

# A link is a line of its own, or an attribute of a tag.
_LINK = re.compile(r'^[^#\s](?:.*\S)?|(?<=URI=")[^"\n]+', re.MULTILINE)


@dataclass(frozen=True)
class Playlist:
    """A list of a stream's segments, or a master list of its variants."""

    text: str

    @property
    def is_master(self) -> bool:
        return "#EXT-X-STREAM-INF" in self.text

    @property
    def is_growing(self) -> bool:
        return not self.is_master and "#EXT-X-ENDLIST" not in self.text

    @property
    def segment_duration(self) -> int:
        """The longest that a segment may be, in seconds."""
        return self._number("#EXT-X-TARGETDURATION")

    def lies_before(self, other: "Playlist") -> bool:
        """Whether all its segments are numbered below the other's, as after an encoder's restart."""
        first, others_first = (playlist._number("#EXT-X-MEDIA-SEQUENCE") for playlist in (self, other))
        return first + self.text.count("#EXTINF") <= others_first and first < others_first

    def with_links(self, change: Callable[[str], str]) -> str:
        """The text with every link changed: those to segments, keys and other playlists."""
        return _LINK.sub(lambda link: change(link[0]), self.text)

    def _number(self, tag: str) -> int:
        found = re.search(rf"^{tag}:\s*(\d+)", self.text, re.MULTILINE)
        return int(found[1]) if found else 0

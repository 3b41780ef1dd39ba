"""Large pastes and images. Each stands in the text as a short marker until it is sent."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from omk.ai.messages import Image
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line, plural

FOLD_LINES = 10
FOLD_CHARACTERS = 1000
_MAX_UNUSED = 20
"""How many stay known after they have left the text, for the history and the kill ring."""
_MARKER = lazy_pattern(r"\[(?:paste|image) #(\d{1,9})")


class Attachments:
    """The large pastes and images of a draft, by the marker that stands for each in the text."""

    def __init__(self) -> None:
        self._markers: dict[int, str] = {}
        self._content: dict[str, str | Image | None] = {}
        """By marker. None is an image that is still being read."""
        self._count = 0

    def fold(self, text: str) -> str:
        """A marker if the text is large, and otherwise the text itself."""
        lines = text.removesuffix("\n").count("\n") + 1
        if lines <= FOLD_LINES and len(text) <= FOLD_CHARACTERS:
            return text
        size = plural(lines, "line") if lines > FOLD_LINES else plural(len(text), "character")
        return self._known(text) or self._add("paste", size, text)

    def fold_around_markers(self, text: str) -> str:
        """Fold the text between markers, since a marker inside a fold would not be expanded."""
        edges = [0, *(edge for span in self.spans(text) for edge in span), len(text)]
        return "".join(self.fold(text[start:end]) for start, end in pairwise(edges))

    def add_image(self, name: str = "", image: Image | None = None) -> str:
        return (image and self._known(image)) or self._add("image", one_line(name), image)

    def fill(self, marker: str, image: Image) -> None:
        self._content[marker] = image

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not self._markers:
            return
        end = 0
        for match in _MARKER.finditer(text):
            marker = self._markers.get(int(match[1]))
            if marker and match.start() >= end and text.startswith(marker, match.start()):
                end = match.start() + len(marker)
                yield match.start(), end

    def split(self, text: str, *, images: bool = True) -> list[str]:
        """Alternating parts: typed text, then a folded paste. Together they are the message."""
        parts = [""]
        done = 0
        for start, end in self.spans(text):
            parts[-1] += text[done:start]
            if isinstance(content := self._content[text[start:end]], str):
                parts += [content, ""]
            elif images:
                parts[-1] += text[start:end]
            done = end
        parts[-1] += text[done:]
        return parts

    def join(self, parts: Sequence[str]) -> str:
        """The reverse of `split`."""
        return "".join(self.fold(part) if odd % 2 else part for odd, part in enumerate(parts))

    def unfold(self, text: str) -> str:
        return "".join(self.split(text))

    def refold(self, text: str) -> str:
        """`text` with markers again for the pastes that it holds unchanged."""
        for marker, content in self._content.items():
            if isinstance(content, str):
                text = text.replace(content, marker)
        return text

    def images(self, text: str) -> list[Image]:
        found = (self._content[text[start:end]] for start, end in self.spans(text))
        return [content for content in found if isinstance(content, Image)]

    def without_unread(self, text: str) -> str:
        """`text` without the markers of images that could not be read."""
        for marker, content in self._content.items():
            text = text.replace(marker, "") if content is None else text
        return text

    def prune(self, texts: Iterable[str]) -> None:
        """Forget the older ones that none of `texts` holds."""
        used = {text[start:end] for text in texts for start, end in self.spans(text)}
        for number, marker in list(self._markers.items())[:-_MAX_UNUSED]:
            if marker not in used:
                del self._markers[number], self._content[marker]

    def _known(self, content: str | Image) -> str | None:
        return next((marker for marker, kept in self._content.items() if kept == content), None)

    def _add(self, kind: str, detail: str, content: str | Image | None) -> str:
        self._count += 1
        marker = f"[{kind} #{self._count}{detail and ' '}{detail}]"
        self._markers[self._count] = marker
        self._content[marker] = content
        return marker

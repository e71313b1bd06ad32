"""A process's call stacks, and the user's lines in them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from whyoom.libraries.paths import is_users
from whyoom.record.events import Block, Name, Site
from whyoom.record.reader import Events

MOST_FRAMES = 512  # a damaged recording may have a loop in its sites


class Place(NamedTuple):
    file: str
    line: int
    function: str = ""


class Sites:
    def __init__(self, events: Events, libraries: tuple[str, ...]) -> None:
        self._sites = {site.id: site for site in events.all(Site)}
        self._names = {name.id: name.text for name in events.all(Name)}
        self._libraries = libraries
        self._stacks: dict[int, list[Place]] = {}
        self._places: dict[int, Place | None] = {}

    def stack(self, site: int) -> list[Place]:
        """Innermost first."""
        if site not in self._stacks:
            places: list[Place] = []
            frame = self._sites.get(site)
            while frame and len(places) < MOST_FRAMES:
                places.append(Place(self._names.get(frame.file, ""), frame.line, self._names.get(frame.function, "")))
                frame = self._sites.get(frame.parent)
            self._stacks[site] = places
        return self._stacks[site]

    def places(self, site: int) -> Iterator[Place]:
        """The lines of the user's own, innermost first."""
        return (place for place in self.stack(site) if is_users(place.file, self._libraries))

    def place(self, site: int) -> Place | None:
        if site not in self._places:
            self._places[site] = next(self.places(site), None)
        return self._places[site]

    def users_files(self) -> set[str]:
        files = {self._names.get(site.file, "") for site in self._sites.values()}
        return {file for file in files if is_users(file, self._libraries)}

    def lines_behind(self, blocks: list[Block]) -> dict[tuple[str, int], int]:
        """For every line on these blocks' stacks, the bytes allocated beneath it."""
        lines: Counter[tuple[str, int]] = Counter()
        for block in blocks:
            lines.update({place[:2]: block.size for place in self.stack(block.site)})
        return lines

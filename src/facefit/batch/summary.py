"""What a run tells the user as it ends."""

from dataclasses import dataclass, field

from facefit._util.progress import complain, say
from facefit.batch.plan import Plan


@dataclass
class Summary:
    """The count of a run so far.

    Attributes:
        noun: what the items are.
        sought: "face" or "object".
        lists_faceless: whether the items without a face are to be named.
        min_faces: the least and the greatest of the smallest faces looked for.
    """

    noun: str
    sought: str
    plan: Plan
    lists_faceless: bool
    items: int = 0
    faces: int = 0
    faceless: int = 0
    faceless_names: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    min_faces: tuple[float, ...] = ()

    def add(self, name: str, faces: int, failure: str | None) -> None:
        self.items += 1
        self.faces += faces
        if failure:
            self.failures.append(failure)
        elif not faces:
            self.faceless += 1
            if self.lists_faceless:
                self.faceless_names.append(name)

    def add_search(self, min_face: float) -> None:
        sizes = (*self.min_faces, min_face)
        self.min_faces = (min(sizes), max(sizes))

    def report(self) -> None:
        if self.lists_faceless:
            for name in (*self.plan.faceless, *self.faceless_names):
                say(f"No {self.sought}: {name}")
        if self.plan.absent:
            say(
                f"{self.plan.absent:,} {self.noun}(s) done earlier are not among the inputs; their results stay."
            )
        is_lone_failure = len(self.failures) == self.items == 1 and not self.plan.done
        if not is_lone_failure:
            say(self._totals())
        for failure in self.failures:
            complain(failure)

    def _totals(self) -> str:
        earlier = f", after {self.plan.done:,} done earlier" if self.plan.done else ""
        text = (
            f"Found {self.faces:,} {self.sought}(s) in {self.items:,} {self.noun}(s){earlier}; "
            f"{self.faceless:,} had none and {len(self.failures):,} failed."
        )
        if sizes := " to ".join(dict.fromkeys(f"{size:.0f}" for size in self.min_faces)):
            text += f" The smallest {self.sought} looked for was {sizes} px."
        return text

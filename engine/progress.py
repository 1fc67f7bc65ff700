"""How a job tells its caller what it is doing."""


class Progress:
    """Says nothing. A front overrides what it shows, and may raise from any method to cancel the job."""

    def note(self, text: str) -> None:
        """One line for the log."""

    def warn(self, text: str) -> None:
        """A line that the user should not miss."""
        self.note(text)

    def advance(self, done: float, detail: str = "") -> None:
        """`done` runs from 0 to 1."""


class Stage(Progress):
    """A part of a job, which takes its progress from `start` to `end`."""

    def __init__(self, whole: Progress, start: float, end: float) -> None:
        self.whole, self.start, self.end = whole, start, end

    def note(self, text: str) -> None:
        self.whole.note(text)

    def warn(self, text: str) -> None:
        self.whole.warn(text)

    def advance(self, done: float, detail: str = "") -> None:
        self.whole.advance(self.start + done * (self.end - self.start), detail)

"""What a user must hear about an input: notes on what was read, and questions that stop it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

EXAMPLES = 5


class Report:
    def __init__(self) -> None:
        self.unreached = ""  # why the input cannot follow trades that an earlier run stored
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._questions: dict[str, list[str]] = defaultdict(list)

    def note(self, what: str, examples: Iterable[str] = (), count: int = 1) -> None:
        """Notes with the same `what` share one line, however many files they come from."""
        if count:
            self._counts[what] += count
            kept = self._examples[what]
            kept.extend(islice(examples, EXAMPLES - len(kept)))

    def note_columns(self, headers: Mapping[str, str]) -> None:
        """Say which header was taken for each role, where that is not the role's own name."""
        taken = [
            f"{role} from {quoted(h)}" for role, h in headers.items() if h.lower() not in (role, "")
        ]
        if taken:
            self.note(", ".join(taken))

    def ask(self, topic: str, question: str) -> None:
        """Reading goes on, so that one message can name everything that is needed."""
        self._questions[topic].append(question)

    def questions(self) -> list[str]:
        """The first on each topic."""
        return [
            first + (f" (And {counted(len(more), 'more file')}.)" if more else "")
            for first, *more in self._questions.values()
        ]

    def notes(self) -> list[str]:
        lines = []
        for what, count in self._counts.items():
            examples = self._examples[what]
            more = f" and {count - len(examples):,} more" if count > len(examples) else ""
            lines.append(f"  {what}: {', '.join(examples)}{more}" if examples else f"  {what}")
        return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_files(names: list[str]) -> str:
    return names[0] if len(names) == 1 else counted(len(names), "file")


def quoted(text: object) -> str:
    """A user's text, short and with no control characters."""
    text = str(text)
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(texts: list[str], most: int = 12) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more

"""One decision after another, from the lines of a file."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

#: A number, or a category's level, by "namespace.name". Any that is left out is 0.
Features = dict[str, float | str]
Lines = Iterable[tuple[int, str]]

LABEL = re.compile(r"(\d+):([^:\s]+):([^:\s]+)")


class Event(NamedTuple):
    """A decision.

    Attributes:
        actions: The tag and features of each action on offer. `cb` has none, and numbers its arms.
        chosen: A place in `actions`, or `cb`'s number. None if it has no label.
    """

    context: Features
    actions: list[tuple[str, Features]]
    chosen: int | None = None
    cost: float = 0.0
    probability: float = 1.0


class LineError(ValueError):
    def __init__(self, number: int, cause: object) -> None:
        super().__init__(f"line {number:,} {cause}")


def is_multiline(head: list[str]) -> bool:
    """Whether it is `cb_adf`, whose decisions are blocks of lines with at most one label each."""
    blocks = [list(run) for filled, run in itertools.groupby(head, _is_filled) if filled]
    labels = [sum(bool(LABEL.search(line.partition("|")[0])) for line in x) for x in blocks]
    has_shared = any(line.split()[0].split("|")[0] == "shared" for x in blocks for line in x)
    return has_shared or (max(labels) <= 1 and max(map(len, blocks)) > 1)


def from_cb(lines: Lines) -> Iterator[Event]:
    for number, line in lines:
        if _is_filled(line):
            label, _, features = _parse(number, line)
            yield Event(features, [], *label or ())


def from_cb_adf(lines: Lines) -> Iterator[Event]:
    for filled, block in itertools.groupby(lines, lambda pair: _is_filled(pair[1])):
        event = Event({}, [])
        for number, line in block if filled else ():
            label, tag, features = _parse(number, line)
            if line.partition("|")[0].split()[:1] == ["shared"]:
                if event.actions:
                    raise LineError(number, "is shared, so an empty line must come before it")
                event = event._replace(context=features)
                continue
            if label and event.chosen is not None:
                raise LineError(number, "has a second label: put an empty line between decisions")
            if label:  # the line's place counts, and not the number in its label
                event = Event(event.context, event.actions, len(event.actions), *label[1:])
            event.actions.append((tag, features))
        if filled:
            yield event


def from_dsjson(lines: Lines) -> Iterator[Event]:
    for number, line in lines:
        try:
            if _is_filled(line):
                yield _from_json(json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
            raise LineError(number, f"is not a decision in dsjson ({error!r})") from None


def _from_json(record: dict[str, Any]) -> Event:
    if "c" not in record and "_multi" not in record and "RewardValue" in record:
        return Event({}, [])  # a reward that came too late to be joined to its decision
    shared = record if "_multi" in record else record["c"]
    if "_slots" in shared:
        raise ValueError("it has slots, and only single decisions can be read")
    actions = [(str(each.get("_tag", "")), dict(_flat(each))) for each in shared["_multi"]]
    event = Event(dict(_flat(shared)), actions)
    if "_label_cost" not in record or record.get("_skipLearn") or record.get("pdrop") == 1:
        return event
    chosen = record["_labelIndex"] if "_labelIndex" in record else record["a"][0] - 1
    if not 0 <= chosen < len(actions):
        raise ValueError(f"it chose action {chosen} of {len(actions)}")
    if record.get("pdrop"):
        raise ValueError("it has a pdrop, so the log is a sample that would need weights")
    probability = record["_label_probability"] if "_label_probability" in record else record["p"][0]
    return Event(*event[:2], int(chosen), *_checked(record["_label_cost"], probability))


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, float | str]]:
    """An object is a namespace, and a name that starts with "_" is no feature."""
    if isinstance(value, dict):
        for name, part in value.items():
            if name == "_text":
                yield from ((f"{path}.{word}".lstrip("."), 1.0) for word in part.split())
            elif not name.startswith("_"):
                yield from _flat(part, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        for place, part in enumerate(value):
            yield from _flat(part, path if isinstance(part, dict) else f"{path}.{place}")
    elif value is not None:
        yield path, value if isinstance(value, str) else float(value)


def _parse(number: int, line: str) -> tuple[tuple[int, float, float] | None, str, Features]:
    """A line's label, tag and features."""
    head, bar, body = line.rstrip("\r\n").partition("|")
    words, tag = head.split(), ""
    if words and (words[-1].startswith("'") or not (head[-1].isspace() or ":" in words[-1])):
        tag = words.pop().removeprefix("'")
    labels = [LABEL.fullmatch(word) for word in words if ":" in word]
    try:
        if not bar or len(labels) > 1 or None in labels:
            raise ValueError(
                "it must be action:cost:probability | features, with one label at most"
            )
        label = next(((int(x[1]), *_checked(x[2], x[3])) for x in labels if x), None)
        return label, tag, _features(body)
    except ValueError as error:
        raise LineError(number, f"cannot be read: {error}") from None


def _features(body: str) -> Features:
    found: dict[str, Any] = {}
    for part in body.split("|"):
        words = part.split()
        space, _, scale = (words.pop(0) if words and not part[0].isspace() else "").partition(":")
        for place, word in enumerate(words):
            name, _, value = word.partition(":")
            name = f"{space}.{name or place}".lstrip(".")
            try:
                found[name] = found.get(name, 0.0) + float(value or 1) * float(scale or 1)
            except (ValueError, TypeError):
                found[name] = value
    return found


def _checked(cost: Any, probability: Any) -> tuple[float, float]:
    if not (math.isfinite(float(cost)) and 0 < float(probability) <= 1):
        raise ValueError(f"its cost is {cost} and its probability {probability}")
    return float(cost), float(probability)


def _is_filled(line: str) -> bool:
    return bool(line.strip())

"""One decision after another, as Vowpal Wabbit's own parser reads the lines of a file."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from hybrid_jax.data.labels import cell_label

#: Numbers by "namespace.name". A word such as city:Oslo is (name, word), and counts how often.
FeatureValues = dict[str | tuple[str, str], float]
Lines = Iterable[tuple[int, str]]

LABEL = re.compile(r"(\d+):[^:\s]+:[^:\s]+")
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Vowpal Wabbit reads as much of a value as is a number, and drops the rest of the line.
HALF_NUMBER = re.compile(r"[-+]?\.?[0-9]|[-+]?(nan|inf|infinity)$|$", re.I)
TOUCHING = re.compile(r":([^\s|:]+)\|")
OTHER_PROBLEMS = ("ccb", "slates", "ca")


class Event(NamedTuple):
    """A decision.

    Attributes:
        actions: The tag and features of each action on offer. `cb` has none, and numbers its arms.
        chosen: A place in `actions`, or `cb`'s number. None if it has no label.
        listed: The numbers on offer in `cb`, if it lists any.
        probabilities: Of every action, if dsjson gives them.
    """

    line: int
    context: FeatureValues
    actions: list[tuple[str, FeatureValues]]
    chosen: int | None = None
    cost: float = 0.0
    probability: float = 1.0
    listed: tuple[int, ...] = ()
    probabilities: dict[int, float] | None = None
    id: Any = None
    time: Any = None


class LineError(ValueError):
    def __init__(self, number: int, cause: object) -> None:
        super().__init__(f"line {number:,} {cause}")


def is_multiline(head: list[str]) -> bool:
    """Whether it is `cb_adf`, whose decisions are blocks of lines with one label each."""
    blocks = [
        [x.partition("|")[0] for x in run] for filled, run in groupby(head, _is_filled) if filled
    ]
    if any(start.split()[:1] == ["shared"] for block in blocks for start in block):
        return True
    labels = [[x[1] for x in map(LABEL.search, block) if x] for block in blocks]
    sizes = [(len(own), len(x)) for own, x in zip(labels, blocks, strict=True) if own and x[1:]]
    if {number for own in labels for number in own} == {"0"}:  # `cb` counts its actions from 1
        return bool(sizes)
    # A missing empty line leaves the other blocks as they were, and some lines with no label.
    n_single = sum(n_labels == 1 for n_labels, _ in sizes)
    return 0 < len(sizes) <= 2 * n_single and all(n_labels < size for n_labels, size in sizes)


def from_cb(lines: Lines) -> Iterator[Event]:
    for number, line in (pair for pair in lines if _is_filled(pair[1])):
        words, _, features = _parse(number, line)
        listed = [word.partition(":")[0] for word in words]
        for word in (word for word in listed if not word.isdecimal()):
            raise LineError(
                number, f"has {word!r} for an action's number. A tag starts with ' or touches the |"
            )
        event = Event(number, features, [], listed=tuple(map(int, listed)) if listed[1:] else ())
        label = _label(number, words)
        yield event._replace(chosen=int(listed[label[0]]), **label[1]) if label else event


def from_cb_adf(lines: Lines) -> Iterator[Event]:
    for block in (
        list(run) for filled, run in groupby(lines, lambda x: _is_filled(x[1])) if filled
    ):
        event = Event(block[0][0], {}, [])
        for number, line in block:
            words, tag, features = _parse(number, line)
            if words[:1] == ["shared"]:
                if number != event.line:
                    raise LineError(number, "is shared, so an empty line must come before it")
                event = event._replace(context=features)
                continue
            if label := _label(number, words):
                if event.chosen is not None:
                    raise LineError(
                        number, "has a second label: put an empty line between decisions"
                    )
                # The line's place counts, and not the number in its label.
                event = event._replace(chosen=len(event.actions), **label[1])
            event.actions.append((tag, features))
        yield event


def from_dsjson(lines: Lines) -> Iterator[Event]:
    for number, line in (pair for pair in lines if _is_filled(pair[1])):
        try:
            yield _from_json(number, json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise LineError(number, f"is not a decision in dsjson: {cause}") from None


def _from_json(number: int, given: dict[str, Any]) -> Event:
    record = {key.lower() if key.startswith("_label") else key: x for key, x in given.items()}
    if "c" not in record and "_multi" not in record and "RewardValue" in record:
        return Event(number, {}, [])  # a reward that came too late to be joined to its decision
    shared = record if "_multi" in record else record["c"]
    if "_slots" in shared or "_label_ca" in record:
        raise ValueError("it has slots or a continuous action, which cannot be read")
    if any("_label" in each for each in shared["_multi"]):
        raise ValueError("an action has a _label of its own. Give _label_cost and _labelIndex")
    actions = [(_tag(each.get("_tag")), _summed(_flat(each))) for each in shared["_multi"]]
    event = Event(number, _summed(_flat(shared)), actions)
    if "_label_cost" not in record or record.get("_skipLearn") or record.get("pdrop") == 1:
        return event
    if record.get("pdrop"):
        raise ValueError("it has a pdrop, so the log is a sample that would need weights")
    chosen = record["_labelindex"] if "_labelindex" in record else record["a"][0] - 1
    if chosen not in range(len(actions)):
        raise ValueError(f"it chose action {chosen!r} of {len(actions)}")
    each = {a - 1: p for a, p in zip(record.get("a", ()), record.get("p", ()), strict=False)}
    probability = (
        record["_label_probability"]
        if "_label_probability" in record or chosen not in each
        else each[chosen]
    )
    return event._replace(
        chosen=int(chosen),
        probabilities=each if len(each) == len(actions) else None,
        id=record.get("EventId"),
        time=record.get("Timestamp"),
        **_checked(record["_label_cost"], probability),
    )


def _flat(value: Any, path: str = "") -> Iterator[tuple[Any, float]]:
    """An object is a namespace, and a name that starts with "_" is no feature."""
    if isinstance(value, dict):
        for name, part in value.items():
            if name == "_text":
                yield from ((f"{path}.{word}" if path else word, 1.0) for word in part.split())
            elif not name.startswith("_"):
                yield from _flat(part, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for place, part in enumerate(value):
            yield from _flat(part, path if isinstance(part, dict) else f"{path}.{place}")
    elif value is not None:
        yield ((path, value), 1.0) if isinstance(value, str) else (path, float(value))


def _parse(number: int, line: str) -> tuple[list[str], str, FeatureValues]:
    """The words of a line's label, its tag and its features."""
    head, bar, body = line.rstrip("\n").partition("|")
    words, tag = head.split(), ""
    try:
        if not bar:
            raise ValueError("it must be action:cost:probability | features")
        if words and words[0] in OTHER_PROBLEMS and words[1:]:
            raise ValueError(f"it is for {words[0]}, and only cb, cb_adf and dsjson can be read")
        if "\t" in head.lstrip():
            raise ValueError("Vowpal Wabbit ignores a label before a tab. Use a space")
        if words and (words[-1].startswith("'") or not head[-1].isspace()):
            tag = words.pop()
        if not words and (tag == "shared" or LABEL.fullmatch(tag)):
            raise ValueError(f"{tag!r} touches the |, which makes it a tag. Add a space")
        return words, _tag(tag.removeprefix("'")), _summed(_features(body))
    except ValueError as error:
        raise LineError(number, f"cannot be read: {error}") from None


def _label(number: int, words: list[str]) -> tuple[int, dict[str, Any]] | None:
    """The place of the word that has a cost and a probability, with those. No other was taken."""
    parts = [word.split(":") for word in words]
    try:
        full = [i for i, own in enumerate(parts) if len(own) > 2]
        taken = [i for i in full if float(parts[i][2])] or full
        if len(taken) > 1 or any(len(own) > 3 for own in parts):
            raise ValueError("only one action can be action:cost:probability")
        if not taken and any(len(own) == 2 for own in parts):
            raise ValueError("it has a cost with no probability")
        return (taken[0], _checked(*parts[taken[0]][1:])) if taken else None
    except ValueError as error:
        raise LineError(number, f"cannot be read: {error}") from None


def _features(body: str) -> Iterator[tuple[Any, float]]:
    for found in TOUCHING.finditer(body):
        if not NUMBER.fullmatch(found[1]):
            raise ValueError(f"{found[1]!r} touches the |, which makes it one word. Add a space")
    for part in body.split("|"):
        words, n_unnamed = part.split(), 0
        first = words.pop(0) if words and not part[0].isspace() else ""
        space, colon, scale = first.partition(":")
        if colon and not (space and NUMBER.fullmatch(scale)):
            raise ValueError(f"{first!r} touches the |, so it must be a namespace and its weight")
        for word in words:
            name, colon, value = word.partition(":")
            name, n_unnamed = name or str(n_unnamed), n_unnamed + (not name)
            name = f"{space}.{name}" if space else name
            if not colon or NUMBER.fullmatch(value):
                yield name, float(value or 1) * float(scale or 1)
            elif HALF_NUMBER.match(value) or ":" in value:
                raise ValueError(
                    f"{word!r} has no plain number or word. Write a level as name=level"
                )
            else:
                yield (name, value), 1.0


def _summed(features: Iterable[tuple[Any, float]]) -> FeatureValues:
    found: FeatureValues = {}
    for key, value in features:
        if not math.isfinite(value):
            raise ValueError(f"{key!r} is {value}")
        found[key] = found.get(key, 0.0) + value
    return found


def _checked(cost: Any, probability: Any) -> dict[str, Any]:
    if not (math.isfinite(float(cost)) and 0 < float(probability) <= 1):
        raise ValueError(f"its cost is {cost} and its probability {probability}")
    return {"cost": float(cost), "probability": float(probability)}


def _tag(given: object) -> str:
    return "" if given is None else str(cell_label("a tag", given))


def _is_filled(line: str) -> bool:
    return bool(line.strip())

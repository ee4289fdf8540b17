"""Loads a policy: its file, those that it extends, and the settings from --set."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import TABLES, Policy
from crabwrap.core.text import did_you_mean, digest, nearest
from crabwrap.loading import lookup
from crabwrap.loading.schema import SHIPPED, KeyPath, Mistake, checked
from crabwrap.store.files import stamp

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PolicyLike = Union[str, "os.PathLike[str]", Mapping[str, Any], Policy]
MOST_BYTES = 1024**2
MOST_EXTENDS = 16


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_policy(policy: PolicyLike = "default", settings: Sequence[str] = ()) -> Policy:
    """A policy from a path, a shipped name or a dict, with any `KEY=VALUE` settings over it."""
    if isinstance(policy, Policy):
        return load_policy(policy.origin, [*policy.settings, *settings]) if settings else policy
    return compile_policy(policy, settings, [])


def as_origin(policy: PolicyLike) -> tuple[str | dict[str, Any], Sequence[str]]:
    """What finds the same policy again from any directory, and its settings."""
    if isinstance(policy, Policy):
        return as_origin(policy.origin)[0], policy.settings
    if not isinstance(policy, Mapping):
        name = os.fspath(policy)
        is_shipped = name.strip().lower() in shipped_names()
        return name.strip().lower() if is_shipped else os.path.abspath(os.path.expanduser(name)), ()
    document = json.loads(json.dumps(dict(policy), default=str))
    if isinstance(document.get("extends"), str):
        document["extends"] = as_origin(document["extends"])[0]
    return document, ()


def compile_policy(
    given: str | os.PathLike[str] | Mapping[str, Any], settings: Sequence[str], stamps: list[Any]
) -> Policy:
    """Adds to `stamps` each file that was looked at, even if this then fails."""
    mistakes: list[str] = []
    origin: str | dict[str, Any]
    if isinstance(given, Mapping):
        origin = {"version": 1, **given}
        label = "the policy"
        merged = _layered(origin, label, Path.cwd(), [], stamps, mistakes)
    else:
        label, path = os.fspath(given), locate(os.fspath(given), Path.cwd(), stamps)
        origin = path.stem if path.parent == SHIPPED else str(path)
        merged = _load(path, label, [], stamps, mistakes)
    for setting in settings:
        mistakes += _override(merged, setting)
    if not mistakes:
        mistakes += [_say(label, merged, *mistake) for mistake in _contradictions(merged)]
    if mistakes:
        raise CrabwrapError("\n".join(mistakes))
    merged["rules"] = merged.pop("rule", [])
    merged.pop("version", None)
    identity = digest(json.dumps(merged, sort_keys=True), 12)
    return Policy.restore({**merged, "hash": identity, "origin": origin, "settings": [*settings]})


def locate(name: str, folder: Path, stamps: list[Any], by: str = "") -> Path:
    if name.strip().lower() in shipped_names():
        return SHIPPED / f"{name.strip().lower()}.toml"
    path = Path(os.path.abspath(folder / os.path.expanduser(name)))
    if not os.path.isfile(path):
        stamps.append(stamp(str(path)))
        close = nearest(
            path.name, [*shipped_names(), *(p.name for p in path.parent.glob("*.toml"))]
        )
        cure = f"Did you mean {close}?" if close else "Start one with: crabwrap init"
        shipped = ", ".join(shipped_names())
        raise CrabwrapError(f"{by}{name} is no policy file, nor a shipped one ({shipped}). {cure}")
    return path


def _load(
    path: Path, label: str, chain: list[Path], stamps: list[Any], mistakes: list[str]
) -> dict[str, Any]:
    chain = [*chain, path.resolve()]
    names = " extends ".join(link.name for link in chain)
    if chain[-1] in chain[:-1]:
        raise CrabwrapError(f"{label}: a cycle: {names}. Remove one extends.")
    if len(chain) > MOST_EXTENDS:
        raise CrabwrapError(f"{label}: more than {MOST_EXTENDS} files deep: {names}. Merge some.")
    stamps.append(stamp(str(path)))
    return _layered(_parse(path, label), label, path.parent, chain, stamps, mistakes)


def _parse(path: Path, label: str) -> dict[str, Any]:
    form = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        if path.stat().st_size > MOST_BYTES:
            raise CrabwrapError(f"{label}: a policy can be at most 1 MB. Is this the right file?")
        text = path.read_text(encoding="utf-8-sig")
        document = json.loads(text) if form == "JSON" else tomllib.loads(text)
    except OSError as error:
        raise CrabwrapError(f"{label}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CrabwrapError(f"{label}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = (
            "Text needs straight quotes, as in delay = \"15m\"; a regex is safest in 'single' ones."
        )
        raise CrabwrapError(
            f"{label}: not valid {form}: {error}. {hint if form == 'TOML' else 'Mend that place.'}"
        ) from None
    if not isinstance(document, dict):
        raise CrabwrapError(f'{label}: a policy is an object, such as {{"version": 1}}.')
    return document


def _layered(
    document: dict[str, Any],
    label: str,
    folder: Path,
    chain: list[Path],
    stamps: list[Any],
    mistakes: list[str],
) -> dict[str, Any]:
    """A file's rules come before those it extends, and its tables merge over theirs."""
    own, wrong = checked(document)
    rules = own.get("rule")
    rules = (
        [rule if isinstance(rule, dict) else {} for rule in rules] if type(rules) is list else []
    )
    names = [str(rule.get("name", n)).casefold() for n, rule in enumerate(rules)]
    for n, name in enumerate(names):
        if name in names[:n]:
            wrong.append((("rule", n, "name"), "is used twice. Give each rule its own."))
    mistakes += [_say(label, {"rule": rules}, *mistake) for mistake in wrong]

    extends, base = own.pop("extends", None), {}
    if isinstance(extends, str) and extends:
        path = locate(_or_sites(extends, folder, stamps), folder, stamps, by=f"{label}: extends: ")
        base = _load(path, str(path), chain, stamps, mistakes)
    merged = {**base, **own}
    for table in TABLES:
        layers = [layer[table] for layer in (base, own) if isinstance(layer.get(table), dict)]
        merged[table] = {key: value for layer in layers for key, value in layer.items()}
    inherited = [r for r in base.get("rule", ()) if str(r.get("name")).casefold() not in names]
    merged["rule"] = rules + inherited
    return merged


def _or_sites(name: str, folder: Path, stamps: list[Any]) -> str:
    """`extends = "site"` works on any access point, whether or not that has a policy."""
    if name.lower() != "site" or (folder / name).is_file():
        return name
    stamps.append(stamp(lookup.SITE_FILE))
    return lookup.SITE_FILE if os.path.lexists(lookup.SITE_FILE) else "default"


def _say(label: str, document: dict[str, Any], place: KeyPath, message: str) -> str:
    where = ""
    if len(place) > 1 and place[0] == "rule" and isinstance(place[1], int):
        name = document["rule"][place[1]].get("name")
        where, place = f'rule "{name}": ' if name else f"rule {place[1] + 1}: ", place[2:]
    key = ".".join(part for part in place if isinstance(part, str))
    return f"{label}: {where}{key}{':' if message[0] in '0123456789' + chr(39) else ''} {message}"


def _override(merged: dict[str, Any], setting: str) -> list[str]:
    """Apply `key=value`, `table.key=value` or `rule.NAME.key=value`."""
    label = f"--set {setting}"
    key, equals, text = (part.strip() for part in setting.partition("="))
    first, _, rest = key.partition(".")
    if not equals or first.lower() in ("extends", "version"):
        return [f"{label}: write a setting as KEY=VALUE, such as limits.memory=64GB."]
    try:
        value = tomllib.loads(f"v = {text.lower() if text.title() in ('True', 'False') else text}")[
            "v"
        ]
    except (ValueError, RecursionError):
        value = text
    if first.lower() == "rule":
        name, _, key = rest.rpartition(".")
        rules = {str(rule.get("name")).casefold(): rule for rule in merged["rule"]}
        if name.casefold() not in rules:
            return [f"{label}: there is no rule {name or key}. {did_you_mean(name or key, rules)}"]
        target = rules[name.casefold()]
        typed: dict[str, Any] = {"rule": [{"name": target.get("name"), key: value}]}
    else:
        typed = {first: {rest: value} if rest else value}
    patch, wrong = checked({"version": 1, **typed})
    if wrong:
        return [_say(label, patch, *mistake) for mistake in wrong]
    for name, member in patch.items():
        if name == "rule":
            target.update(member[0])
        else:
            merged[name] = {**merged[name], **member} if name in TABLES else member
    return []


def _contradictions(merged: dict[str, Any]) -> Iterator[Mistake]:
    """Mistakes that only show once the files are merged."""
    runner = merged["runner"]
    if merged["checkpoints"].get("enabled") and not runner.get("enabled"):
        yield ("checkpoints", "enabled"), "needs the runner. Add enabled = true under [runner]."
    if merged["report"].get("required") and not merged["report"].get("path"):
        yield ("report", "required"), "needs a path. Add one under [report]."
    if not merged["report"].get("path", "").isprintable():
        yield ("report", "path"), "must be one line of plain text."
    for key in ("probes", "probes_after_failure"):
        for pack in runner.get(key, ()):
            from crabwrap.worker.probes import PACK_NAMES

            packs = [*PACK_NAMES, *merged["probes"].get("commands", ())]
            if pack not in packs:
                yield (
                    ("runner", key),
                    f"names {pack}, which is no pack. {did_you_mean(pack, packs)}",
                )
    for n, rule in enumerate(merged["rule"]):
        if "handler" in rule:
            from crabwrap.loading.handlers import handler_names, is_handler

            if not is_handler(rule["handler"]):
                cure = did_you_mean(rule["handler"], handler_names())
                yield ("rule", n, "handler"), f"{rule['handler']!r} is not installed. {cure}"

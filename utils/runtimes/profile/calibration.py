"""The one place where timings decide what runs. It loads models of its own, and keeps its result as a profile."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from ... import storage
from ...decoding import Trace
from ...devices import describe_machine, instructions, machine, resolve_device
from ...errors import DraftlabError, check_type
from ...models import LocalPair
from ...models.store import fingerprint
from ...progress import say
from ...stopping import TIMING_KEPT, stoppable
from ...versions import library_versions
from ..caches.loading import LoadedModel, Loading, candidates
from ..caches.stateful import StatefulModel, format_of
from ..choice import genai_speculates
from ..npu import check_not_npu
from .passes import disagrees, logit_drift, measure_costs, measure_passes, typical
from .profile import Profile


def identity(models: LocalPair, device: str, draft_device: str, properties: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a profile that say what it is for."""
    return {
        "target": models.target.name,
        "draft": models.draft.name if models.draft else None,
        "device": device,
        "draft_device": draft_device,
        "properties": {name: str(value) for name, value in sorted(properties.items())},
        "instructions": tuple(instructions()),
    }


@stoppable(TIMING_KEPT)
def calibrate(
    models: LocalPair,
    device: str = "CPU",
    draft_device: str | None = None,
    properties: Mapping[str, Any] | None = None,
    *,
    refresh: bool = False,
    with_integer: bool = False,
) -> Profile:
    """The stored profile of these models on this machine, which is made if there is none, or with `refresh`.

    `with_integer` also times the integer target, and converts it if need be.
    """
    check_type("models", models, LocalPair, 'a LocalPair, such as prepare("smollm2")')
    check_type("properties", properties, Mapping | None, "a dict of OpenVINO's properties")
    device, draft_device, properties = resolve_device(device), resolve_device(draft_device or device), properties or {}
    check_not_npu(device, *[draft_device] * bool(models.draft))
    what = identity(models, device, draft_device, properties)
    path = _path(models, what)
    stored = None if refresh else _stored(path)
    profile = stored or _measure(models, properties, what)
    if profile.logit_drift is None:  # a file of version 1
        drift = logit_drift(profile.target_loading.load(models.target, device, properties))
        profile = replace(profile, logit_drift=drift)
    if with_integer and profile.integer_gain is None and profile.target_format != "integer":
        profile = replace(profile, integer_gain=_integer_gain(models, profile, properties))
    if profile is not stored:
        try:
            profile.save(path)
        except OSError as error:
            say(f"Could not keep the timings in {path.parent} ({error.strerror}), so the next run takes them again.")
    return profile


def forget_if_stale(models: LocalPair, profile: Profile, trace: Trace) -> None:
    """Delete the stored profile if this generation was much quicker than it says, so that its next use makes it again.

    One that the reader made or changed is not the stored one, and says nothing about it.
    """
    if disagrees(trace, profile.costs):
        path = _path(models, identity(models, profile.device, profile.draft_device, profile.properties))
        with suppress(OSError, DraftlabError):
            if Profile.load(path) == profile:
                path.unlink()


def _stored(path: Path) -> Profile | None:
    if storage.load_cached(path, "profile"):  # which refuses a newer release's file
        with suppress(DraftlabError):
            return Profile.load(path)
    return None


def _path(models: LocalPair, what: dict[str, Any]) -> Path:
    """A new file for any change of model, device, machine or OpenVINO release."""
    files = [fingerprint(folder) for folder in (models.target, models.draft) if folder]
    hardware = [machine(), *(describe_machine(what[name]) for name in ("device", "draft_device"))]
    digest = hashlib.sha256(repr((what, files, hardware, library_versions()["openvino"])).encode())
    return storage.home() / "profiles" / f"{digest.hexdigest()[:16]}.json"


def _measure(models: LocalPair, properties: Mapping[str, Any], what: dict[str, Any]) -> Profile:
    target, target_loading = _load(models.target, what["device"], properties)
    draft, draft_loading = _load(models.draft, what["draft_device"], properties, True) if models.draft else (None, None)
    return Profile(
        **what,
        machine=machine(),
        genai_speculates=genai_speculates(),
        openvino=library_versions()["openvino"],
        target_format=format_of(models.target) or "as exported",
        target_loading=target_loading,
        draft_loading=draft_loading,
        costs=measure_costs(target, draft),
        logit_drift=logit_drift(target),
    )


def _load(folder: Path, device: str, properties: Mapping[str, Any], draft: bool = False) -> tuple[LoadedModel, Loading]:
    """In the quickest way. The rivals are loaded one at a time, so that no model is in memory twice."""
    ways = candidates(folder, device, properties, draft=draft)
    if len(ways) > 1:
        seconds = [_typical_job(way.load(folder, device, properties)) for way in ways]
        best, lead = ways[seconds.index(min(seconds))], max(seconds) / min(seconds)
        ways = [replace(best, reason=f"it did a typical job {lead:.2f}x as fast as the other kind, and {best.reason}")]
    model = ways[0].load(folder, device, properties)
    if isinstance(model, StatefulModel) and ways[0].cache == "open":
        return model, Loading("stateful", "this model's cache cannot be opened")
    return model, ways[0]


def _typical_job(model: LoadedModel) -> float:
    """Seconds to read a middling prompt and run forty rounds of four guesses."""
    length, began = min(384, model.context // 2), perf_counter()
    model.feed([position % 100 for position in range(length)])
    reading = perf_counter() - began
    return reading + 40 * float(typical(measure_passes({"": model}, (5,), 4, length)[""])[0])


def _integer_gain(models: LocalPair, profile: Profile, properties: Mapping[str, Any]) -> float:
    """Over passes of 1 and 3 tokens, side by side."""
    integer, _ = _load(models.with_target("integer").target, profile.device, properties)
    ours = profile.target_loading.load(models.target, profile.device, properties)
    seconds = measure_passes({"ours": ours, "integer": integer}, (1, 3))
    return float(typical(seconds["ours"]).sum() / typical(seconds["integer"]).sum())

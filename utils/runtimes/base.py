"""The contract that both engines keep, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any, ClassVar

from ..decoding.generation import check_room
from ..devices import resolve_device
from ..errors import DraftlabError, check_type
from ..models import LocalPair
from ..models.checks import check_rewinds, rope_switch
from ..models.store import read_config
from ..stopping import ANSWER_KEPT, stoppable
from .profile.calibration import identity
from .profile.profile import Profile
from .result import OnText, Result
from .settings import Settings, say_what_is_not_applied
from .text.codec import Codec
from .text.prompt import PromptLike


class Engine(ABC):
    """Models are loaded when first needed. `properties` go to OpenVINO when it compiles them.

    A `profile` has to be one for these models, devices and properties. GenAI makes its own choices, and uses none.
    """

    name: ClassVar[str]

    def __init__(
        self,
        models: LocalPair,
        device: str = "CPU",
        draft_device: str | None = None,
        properties: Mapping[str, Any] | None = None,
        *,
        profile: Profile | None = None,
    ) -> None:
        self.codec = Codec(models)
        check_type("device", device, str, 'a name such as "CPU"')
        check_type("draft_device", draft_device, str | None, 'a name such as "CPU"')
        check_type("properties", properties, Mapping | None, "a dict of OpenVINO's properties")
        self.models, self._properties = models, dict(properties or {})
        self.device, self.draft_device = resolve_device(device), resolve_device(draft_device or device)
        check_type("profile", profile, Profile | None, "a Profile, such as calibrate(models)")
        if profile:
            profile.check(identity(models, self.device, self.draft_device, self._properties))
        self._profile = profile
        self._lock, self._busy = RLock(), False

    @abstractmethod
    def generate(self, prompt: PromptLike, settings: Settings | None = None, on_text: OnText = None) -> Result:
        """A string starts from an empty cache. A list of messages starts from the longest prefix that is cached."""

    @abstractmethod
    def unload(self) -> None:
        """Free the models' memory. The next generation loads them again."""

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Other threads wait. This thread's own `on_text` would wait for ever, so it is refused."""
        with self._lock:
            if self._busy:
                raise DraftlabError("This engine is in the middle of a generation. Call it afterwards, or use another.")
            try:
                self._busy = True
                with stoppable(ANSWER_KEPT):
                    yield
            finally:
                self._busy = False

    def _check_arguments(self, settings: Settings | None, on_text: OnText) -> Settings:
        check_type("settings", settings, Settings | None, 'a Settings, such as Settings(method="auto")')
        if on_text is not None and not callable(on_text):
            raise DraftlabError(f"on_text must be a function, such as print; got {on_text!r:.60}.")
        return settings or Settings()

    def _admit(self, prompt: PromptLike, settings: Settings, *, speculates: bool, uses_draft: bool) -> list[int]:
        """The prompt's tokens, if this generation can be run exactly. Nothing is loaded yet."""
        settings.check_pair(self.models.pair)
        ids = self.codec.encode(prompt)
        check_room(len(ids), settings.max_new_tokens, self.codec.context)
        check_generation(
            self.models,
            self.name,
            speculates=speculates,
            uses_draft=uses_draft,
            prompt_tokens=len(ids),
            max_new_tokens=settings.max_new_tokens,
        )
        say_what_is_not_applied(self.models, settings)
        return ids


def check_generation(
    models: LocalPair, engine: str, *, speculates: bool, uses_draft: bool, prompt_tokens: int, max_new_tokens: int
) -> None:
    """Refuse a run of `engine`, "numpy" or "genai", whose text would silently differ from the target's own."""
    config = read_config(models.target)
    check_rewinds(config, models.pair.target)
    if uses_draft:
        if models.draft is None:
            raise DraftlabError(
                f"{models.pair.name} has no draft. Write TARGET,DRAFT, or use the method plain, lookup or auto."
            )
        check_rewinds(read_config(models.draft), models.draft.name)
    # Keys that were cached before the switch keep the old frequencies, with or without guesses.
    pads = engine == "genai" and speculates and not uses_draft  # its lookup guesses past the end, by up to the budget
    more = max_new_tokens * (2 if pads else 1)
    if (switch := rope_switch(config)) and prompt_tokens + more > switch:
        raise DraftlabError(
            f"{models.pair.target} uses LongRoPE, whose cache goes stale past {switch:,} tokens. This run needs "
            f"{prompt_tokens:,} for the prompt and {more:,} for the answer{' and its guesses' if pads else ''}. "
            "Shorten the prompt or lower max_new_tokens."
        )

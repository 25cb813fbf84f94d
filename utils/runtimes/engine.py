"""The numpy loop on real models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter

from ..decoding import Auto, Costs, ModelDrafter, Static, SuffixDrafter, Threshold, Trace, decode, verify_block
from ..decoding.drafters import Drafter
from ..decoding.lookahead import Lookahead
from ..decoding.loop import check_room
from ..decoding.verify import Verifier
from .base import Engine
from .collect import OnText, collect
from .costs import cached_costs
from .result import Result
from .settings import Settings
from .stateful import StatefulModel


class NumpyEngine(Engine):
    """One target and one draft serve every method."""

    @cached_property
    def target(self) -> StatefulModel:
        return StatefulModel(self.models.target, self.device, self._properties)

    @cached_property
    def draft(self) -> StatefulModel:
        return StatefulModel(self.models.draft, self.draft_device, self._properties)

    @cached_property
    def costs(self) -> Costs:
        where = [(self.models.target, self.device), (self.models.draft, self.draft_device)]
        return cached_costs(self.target, self.draft, where, self._properties)

    def _plan(self, settings: Settings) -> tuple[Sequence[Drafter], Lookahead]:
        match settings.method:
            case "static":
                return [ModelDrafter(self.draft)], Static(settings.k)
            case "dynamic":
                return [ModelDrafter(self.draft)], Threshold(settings.threshold)
            case "lookup":
                return [SuffixDrafter()], Static(settings.k)
            case "auto":
                return [SuffixDrafter(min_match=1), ModelDrafter(self.draft)], Auto(self.costs)
        return [], Static()

    def generate(
        self,
        prompt: str,
        settings: Settings | None = None,
        on_text: OnText = None,
        *,
        drafters: Sequence[Drafter] | None = None,
        lookahead: Lookahead | None = None,
        verify: Verifier = verify_block,
    ) -> Result:
        """`drafters` and `lookahead`, if given, replace those of `settings.method`."""
        settings = settings or Settings()
        ids = self.codec.encode(prompt)
        check_room(len(ids), settings.max_new_tokens, self.codec.context)
        usual_drafters, usual_lookahead = self._plan(settings)
        trace = Trace()
        tokens = decode(
            self.target,
            ids,
            settings.max_new_tokens,
            drafters=usual_drafters if drafters is None else drafters,
            lookahead=lookahead or usual_lookahead,
            sampling=settings.sampling,
            verify=verify,
            stop_tokens=self.codec.stop_tokens,
            seed=settings.seed,
            trace=trace,
        )
        before, began = self._inference_s(), perf_counter()
        arrivals = ((token.id, perf_counter() - began) for token in tokens)
        result = collect(arrivals, self.codec, ids, settings.stop, on_text)
        return replace(
            result,
            drafted=trace.drafted,
            accepted=trace.accepted,
            rounds=len(trace.rounds),
            trace=trace,
            inference_s=self._inference_s() - before,
        )

    def _inference_s(self) -> float:
        return sum(model.inference_s for model in vars(self).values() if isinstance(model, StatefulModel))

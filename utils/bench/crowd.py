"""Several users at once, on GenAI's ContinuousBatchingPipeline."""

from time import perf_counter

import openvino_genai as genai

from ..errors import DraftlabError, one_line
from ..runtimes import GenAIEngine, Result, Settings, scheduler_config
from ..runtimes.genai import _config
from ..runtimes.result import collect
from ..runtimes.text.codec import as_tensor
from .conversation import Messages


class BatchingEngine(GenAIEngine):
    """It loads the pipeline that its first method needs, so the methods of one engine must be of one kind."""

    _batcher: "genai.ContinuousBatchingPipeline | None" = None
    _requests = 0

    def _pipeline(self, settings: Settings) -> genai.ContinuousBatchingPipeline:
        if self._batcher is None:
            try:
                options = self._options(settings.how.pipeline)
                scheduler = scheduler_config()
                self._batcher = genai.ContinuousBatchingPipeline(self.models.target, scheduler, self.device, options)
            except RuntimeError as error:
                raise DraftlabError(
                    f"GenAI cannot batch {self.models.pair.name} on {self.device}: {one_line(error)}. "
                    "Try CPU, or leave users out."
                ) from error
        return self._batcher

    def generate_together(self, prompts: list[Messages], settings: Settings) -> list[Result]:
        """All are sent at one moment, which their times count from. Guesses and rounds are not counted."""
        texts = [self._admit_for_genai(prompt, settings) for prompt in prompts]
        pipe, config = self._pipeline(settings), _config(settings, self.codec.stop_tokens)
        arrivals: list[list[tuple[int, float]]] = [[] for _ in texts]
        began = perf_counter()
        handles = [pipe.add_request(self._requests + i, as_tensor(ids), config) for i, ids in enumerate(texts)]
        self._requests += len(handles)
        while pipe.has_non_finished_requests():
            pipe.step()
            now = perf_counter() - began
            for handle, tokens in zip(handles, arrivals, strict=True):
                while handle.can_read():
                    tokens += [(token, now) for output in handle.read().values() for token in output.generated_ids]
        if not all(arrivals):
            raise DraftlabError("GenAI dropped a request, perhaps for lack of memory. Run again with fewer users.")
        return [collect(tokens, self.codec, ids, (), None) for ids, tokens in zip(texts, arrivals, strict=True)]

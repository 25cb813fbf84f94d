from contextlib import ExitStack

import openai
import pytest

from utils.models import prepare
from utils.runtimes import FULL_PRECISION, NumpyEngine, Settings
from utils.serving import serve


class Client(openai.OpenAI):
    """The official client, with its server's engine and a short way to ask."""

    def ask(self, messages="fox", **options):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self.chat.completions.create(model=self.engine.models.pair.name, messages=messages, **options)

    def text(self, messages="fox", **options):
        """(text, finish_reason, usage), once the streamed answer is found to be the whole one."""
        whole = self.ask(messages, **options)
        *chunks, last = self.ask(messages, stream=True, stream_options={"include_usage": True}, **options)
        choice = whole.choices[0]
        assert "".join(chunk.choices[0].delta.content for chunk in chunks) == choice.message.content
        assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * len(chunks[1:]) + [choice.finish_reason]
        assert (last.choices, last.usage.completion_tokens) == ([], whole.usage.completion_tokens)
        return choice.message.content, choice.finish_reason, whole.usage


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


def opened(stack, engine, **settings):
    url = stack.enter_context(serve(engine, Settings(**{"method": "static", "max_new_tokens": 12} | settings)))
    direct = openai.DefaultHttpxClient(trust_env=False)
    client = stack.enter_context(Client(base_url=url, api_key="none", max_retries=0, http_client=direct))
    client.engine, client.url = engine, url
    return client


@pytest.fixture(scope="session")
def twins(miniatures):
    return prepare(f"{miniatures / 'llama'},{miniatures / 'llama'}")


@pytest.fixture(scope="module")
def start_for_module():
    with ExitStack() as stack:
        yield lambda engine, **settings: opened(stack, engine, **settings)


@pytest.fixture(scope="module")
def client(twins, start_for_module):
    """Of a server whose draft is its target, with K = 5."""
    return start_for_module(NumpyEngine(twins, properties=FULL_PRECISION))


@pytest.fixture
def start():
    """start(engine, **settings): the client of a server that lasts as long as the test."""
    with ExitStack() as stack:
        yield lambda engine, **settings: opened(stack, engine, **settings)

from hypothesis import example, given
from hypothesis import strategies as st

from utils.runtimes.text.stream import TextStream


def stream(pieces, stop=(), marker=""):
    chunks = []
    text = TextStream(
        lambda ids: b"".join(pieces[i] for i in ids).decode("utf-8", "replace"), stop, chunks.append, marker
    )
    for token in range(len(pieces)):
        text.push(token)
    text.close()
    assert "".join(chunks) == text.text
    return chunks, text


def test_characters_split_across_tokens_arrive_whole():
    assert stream([bytes([byte]) for byte in "a🙂語".encode()])[0] == ["a", "🙂", "語"]


def test_a_stop_string_that_spans_tokens():
    chunks, text = stream([b"one E", b"N", b"D two", b"three"], ["END"])
    assert (chunks, text.tokens) == (["one "], [0, 1, 2])


def test_a_false_start_is_released():
    assert stream([b"one E", b"N"], ["END"])[1].text == "one EN"


def test_no_stop_string_cuts_a_text_that_opens_with_the_marker():
    def text(*pieces):
        return stream(pieces, ["\n", "c"], "<call>")[1].text

    assert text(b"\n", b"<c", b"all>", b"a\nb") == "\n<call>a\nb"
    assert text(b"<c", b"ow>", b"a") == text(b"<c") == "<"
    assert text(b"a", b"<call>") == "a<"


@given(st.text("ab🙂é", max_size=20), st.text("ab🙂", min_size=1, max_size=3), st.integers(1, 5))
def test_any_split_gives_the_text_before_the_stop(text, stop, size):
    data = text.encode()
    assert stream([data[i : i + size] for i in range(0, len(data), size)], [stop])[1].text == text.split(stop)[0]


def tidied(text):
    """Transformers' clean_up_tokenization_spaces."""
    for spaced in (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"):
        text = text.replace(spaced, spaced.strip())
    return text


def stream_through(rewrite, pieces):
    text = TextStream(lambda ids: rewrite("".join(pieces[i] for i in ids)))
    for token in range(len(pieces)):
        text.push(token)
    text.close()
    return text.text


@given(st.lists(st.sampled_from(["x", " ", " '", "'", "model", " n", "t", "v", "e", "r", "s", ".", " ="]), max_size=9))
@example(["x", " =", " '", "model", "'"])
@example(["do", " n", "'", "t"])
def test_a_detokenizer_that_closes_up_spaces_streams_its_own_text(pieces):
    streamed, whole = stream_through(tidied, pieces), tidied("".join(pieces))
    assert streamed.replace(" ", "") == whole.replace(" ", "")
    assert streamed == whole or "  " in "".join(pieces) or "".join(pieces).count("'") > 2


def test_no_letter_is_lost_when_a_token_rewrites_what_is_out():
    assert stream_through(lambda text: text.replace("---x", "x"), ["a---", "xyz"]) == "a---xyz"

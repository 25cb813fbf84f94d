import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence
from support.shell import ROOT

from tools import record
from utils import DraftlabError
from utils.decoding import Round, Token, Trace
from utils.ui import figures
from utils.ui.figures import recorded

AWKWARD = ["<s>", "<script>", "$x$", "\n", r"$\frac{$"]


def test_awkward_tokens_stay_text():
    tokens = [Token(i, "accepted", "draft") for i in range(5)]
    html = figures.trace_html(Trace(rounds=[Round(1, tokens, tokens, 0, 0, 0)]), AWKWARD.__getitem__).data
    assert all(shown in html for shown in ("&lt;s&gt;", "&lt;script&gt;", "↵"))
    assert "<script>" not in html and "$x$" not in html
    worst = AWKWARD[4]
    table = pd.DataFrame(1.0, AWKWARD, [worst, "speed-up", "lowest", "highest"])
    for figure in (
        figures.distributions(AWKWARD, {worst: [0.2] * 5}, worst),
        figures.tree(AWKWARD, range(-1, 4)),
        figures.lines(table, worst, worst, worst),
        figures.bars(table, worst, worst),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_guess_sees_the_text_and_its_own_branch():
    assert len(figures.tree("ab", [-1, 0], with_mask=False).axes) == 1
    mask = figures.tree("abcd", [-1, -1, 0, 2]).axes[1]
    assert [list(line.get_xdata()) for line in mask.lines] == [[0, 1], [0, 2], [0, 1, 3], [0, 1, 3, 4]]
    assert [label.get_text()[-1] for label in mask.child_axes[0].get_yticklabels()] == list("1123")
    with pytest.raises(DraftlabError, match="earlier label"):
        figures.tree("ab", [1, -1])


def test_the_guesses_of_every_source_in_a_round_are_stacked():
    guesses = [Token(0, "rejected", source) for source in ("suffix", "draft", "suffix", "mine")]
    ax = figures.draft_lengths(Trace(rounds=[Round(1, guesses, [], 0, 0, 0)])).axes[0]
    assert [(bar.get_y(), bar.get_height()) for bar in ax.patches] == [(0, 2), (2, 1), (3, 1)]


def test_the_shipped_recording_is_of_the_default_pair_and_is_what_the_readme_shows():
    recording = recorded.load()
    assert recording["pair"] == "smollm2", "Run python -m tools.record"
    shown, drawn = Image.open(ROOT / "docs" / "race.gif"), Image.open(io.BytesIO(recorded.animate(recording, "gif")))
    shown_ms, drawn_ms = (sum(f.info["duration"] for f in ImageSequence.Iterator(gif)) for gif in (shown, drawn))
    assert shown_ms == drawn_ms, "Run python -m tools.record"


def test_a_recording_is_made_and_replayed_at_its_own_speed(mini_pair, tmp_path, monkeypatch):
    words = ["fox", "--pair", mini_pair, "--max-new-tokens", "8", "--repeats", "3", "--precision", "ordinary"]
    record.main([*words, "--to", str(tmp_path)])
    path = tmp_path / "recording.json"
    monkeypatch.setattr(recorded, "RECORDING", path)
    recording = recorded.load()
    plain, auto = (recording["runs"][name] for name in ("plain", "auto"))
    assert plain["times"][-1] / auto["times"][-1] == pytest.approx(np.median(recording["speedups"]), rel=0.05)
    assert figures.recorded_trace(1).data.count("round ") == 1
    assert Image.open(tmp_path / "race.gif").is_animated

    plain["times"], auto["times"] = (
        np.linspace(0.15, end, len(run["times"])).tolist() for run, end in ((plain, 1), (auto, 0.5))
    )
    path.write_text(json.dumps(recording))
    for picture in (figures.recorded_race().data, recorded.animate(recording, "gif")):
        film, frames, waits = Image.open(io.BytesIO(picture)), [], []
        for index in range(film.n_frames):
            film.seek(index)
            frames.append(film.convert("RGBA").tobytes())
            waits.append(film.info["duration"])
        assert sum(waits[1:-1]) == 1000
        assert frames[0] == frames[-1] != frames[1]
        assert set(frames[0][3::4]) == {255}

    path.write_text(json.dumps(recording | {"format_version": 2}))
    with pytest.raises(DraftlabError, match="no recording that this release reads"):
        figures.recorded_race()

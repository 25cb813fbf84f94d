import io
import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image, ImageSequence
from support.shell import ROOT

from tools import record
from utils import DraftlabError
from utils.decoding import Round, Token, Trace
from utils.ui import figures
from utils.ui.figures import recorded
from utils.ui.figures.tokens import rounds_html

AWKWARD = ["<s>", "<script>", "$x$", "\n", r"$\frac{$"]


def test_awkward_tokens_stay_text():
    tokens = [Token(i, "accepted", "draft") for i in range(5)]
    html = rounds_html(Trace(rounds=[Round(1, tokens, tokens, 0, 0, 0)]), AWKWARD.__getitem__, "<script>$x$").data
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


@pytest.mark.parametrize("chart", [figures.bars, figures.lines], ids=["bars", "lines"])
def test_every_series_is_named_in_the_picture_and_no_labels_touch(chart):
    names = ["baseline", "draft", "a long name for one more series", "b", "c"]
    table = pd.DataFrame([[1, 2, 2, 2, 0], [1, 2, 2, np.nan, 0]], columns=names)
    figure = chart(table, level=1)
    figure._repr_png_()
    ax = figure.axes[0]
    assert set(names) <= {text.get_text() for text in ax.texts}
    assert ax.get_legend() is None
    boxes = [Text.get_window_extent(text) for text in ax.texts]  # without the thread that leads to a line
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_only_a_concept_has_a_concept_s_colour():
    row = pd.Series({"baseline": 1, "draft": 2, "story": 3})
    for colours in (
        [to_hex(bar.get_facecolor()) for bar in figures.bars(row).axes[0].patches],
        [to_hex(bar.get_facecolor()) for bar in figures.bars(row.to_frame().T).axes[0].patches],
        [to_hex(line.get_color()) for line in figures.lines(row.to_frame().T).axes[0].lines],
    ):
        assert colours[:2] == [to_hex(figures.COLOURS[name]) for name in ("baseline", "draft")]
        assert colours[2] not in map(to_hex, figures.COLOURS.values())


def test_a_guess_sees_the_text_and_its_own_branch():
    assert len(figures.tree("ab", [-1, 0], with_mask=False).axes) == 1
    mask = figures.tree("abcd", [-1, 0, 0, 2]).axes[1]
    assert [list(line.get_xdata()) for line in mask.lines] == [[0], [0, 1], [0, 2], [0, 2, 3]]
    assert [label.get_text()[-1] for label in mask.child_axes[0].get_yticklabels()] == list("0112")
    with pytest.raises(DraftlabError, match="earlier index"):
        figures.tree("ab", [1, -1])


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


def test_the_training_mask_is_two_triangles_and_a_diagonal():
    dots = [list(line.get_xdata()) for line in figures.training_mask().axes[0].lines if line.get_marker() == "o"]
    assert dots == [[0], [0, 1], [0, 1, 2], [0, 3], [0, 1, 4], [0, 1, 2, 5]]

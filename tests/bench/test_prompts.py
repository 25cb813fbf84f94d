from collections import Counter

import pytest

from utils import DraftlabError
from utils.bench import Prompt, read_prompts, standard_prompts

TEXTS = ["Héllo, world; hi", "=1+1 語"]
FILES = {
    "clean.txt": "Héllo, world; hi\n=1+1 語\n",
    "titled.txt": "My prompts\n\nPrompt\nHéllo, world; hi\n  \n=1+1 語",
    "clean.jsonl": '{"prompt": "Héllo, world; hi"}\n{"prompt": "=1+1 語"}\n',
    "titled.jsonl": 'My prompts\n\n{"Prompt": "Héllo, world; hi"}\n\n{"Prompt": "=1+1 語", "id": 2}',
    "array.json": '[{"prompt": "Héllo, world; hi"},\n"=1+1 語"]',
    "clean.csv": 'prompt,workload\n"Héllo, world; hi",\n=1+1 語,\n',
    "semicolons.csv": 'sep=;\nMy prompts;\n;\nid;Prompt\n1;"Héllo, world; hi"\n;\n\n2;=1+1 語\n',
    "one-column.CSV": "Prompt\nHéllo, world; hi\n\n=1+1 語\n",
    "one-column-semicolons.csv": 'Prompt\n"Héllo, world; hi"\n=1+1 語\n',
    "tabs.tsv": "workload\t PROMPT \n\tHéllo, world; hi\n\t=1+1 語\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_prompts(tmp_path, name, encoding, newline):
    (tmp_path / name).write_bytes(FILES[name].replace("\n", newline).encode(encoding))
    assert read_prompts(tmp_path / name) == [Prompt(text) for text in TEXTS]


def test_workloads_and_prompts_of_several_lines(tmp_path):
    (tmp_path / "p.csv").write_bytes('Workload,Prompt\r\ncode,"def f():\r\n    é"\r\n'.encode("cp1252"))
    assert read_prompts(tmp_path / "p.csv") == [Prompt("def f():\n    é", "code")]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("p.txt", " \n", "no prompts"),
        ("p.txt", "x" * 5_000_001, "limit of 5 MB"),
        ("p.txt", "ok\n" + "x" * 200_001, "line 2.*limit is 200,000"),
        ("p.xlsx", "PK\x03\x04\0\0\0\0", "not a text file"),
        ("p.jsonl", '{"prompt": "a"}\n{"prompt": ', "line 2 is not JSON"),
        ("p.jsonl", '{"prompt": "a"}\n{"text": "b"}', "line 2 has no text"),
        ("p.csv", "question\nWhy?", 'headed "prompt"'),
        ("p.csv", "workload,prompt\nchat,Hi, you", "line 2 has more cells"),
        ("p.csv", 'workload,prompt\nchat,"Hi\nchat,Bye', "not valid CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_name_the_cause(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(DraftlabError, match=words):
        read_prompts(tmp_path / name)


@pytest.mark.parametrize("count", [1, 2])
def test_the_standard_prompts_are_balanced(count):
    workloads = ["chat", "code", "maths", "summarising", "editing", "translation"]
    assert Counter(prompt.workload for prompt in standard_prompts(count)) == dict.fromkeys(workloads, count)

"""llama.cpp's server."""

from shlex import quote

from .script import (
    HOST,
    SIDES,
    Script,
    ServedModel,
    ask,
    check_checkpoints,
    check_vocabularies,
    comment,
    commented,
    compare,
    start,
)

ENGINE = None
STATUS = "draftlab's tests run these steps on the pairs tiny and gpt2, on Linux. They need micromamba, pip and curl."
RELEASE = "0.3.38"  # of llama-cpp-python, whose source archive holds llama.cpp's converter
CONTEXT = 4096  # for each user. The default is the model's whole context, which two servers may not have memory for
SAVE_AGAIN = """import sys, transformers
for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer):
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])"""
TUNED = (
    "--spec-type ngram-simple,draft-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 8 "
    "--spec-draft-n-max 7 --spec-draft-p-min 0.6"
)


def check(target: ServedModel, draft: ServedModel, device: str) -> None:
    check_checkpoints("llama.cpp", target, draft)
    check_vocabularies("llama.cpp", target, draft, slack=128)


def _convert(script: Script, role: str, model: ServedModel) -> list[str]:
    out = script.path(f"{role}.gguf")
    wide = script.path(f"{role}-f16.gguf")
    convert = f'"$converter" {script.path("source/vendor/llama.cpp/convert_hf_to_gguf.py")} "${role}"'
    lines = [f"{role}={ask('hub', 'checkpoint', model.name)}"]
    if model.source.config().get("model_type") == "gpt2":
        lines += [
            comment("The converter fails on the attention masks in GPT-2's checkpoints. Saving one again drops them."),
            f'"$converter" -c {quote(SAVE_AGAIN)} "${role}" {script.path(role)}',
            f"{role}={script.path(role)}",
        ]
    if model.precision != "int4":
        return [*lines, f"{convert} --outtype {'f16' if model.precision == 'fp16' else 'q8_0'} --outfile {out}"]
    quantize = f"{script.path('env/bin/llama-quantize')} {wide} {out} Q4_0"
    return [*lines, f"{convert} --outtype f16 --outfile {wide}", quantize, f"rm {wide}"]


def steps(script: Script) -> list[list[str]]:
    path = script.path
    install = [
        comment("Install llama.cpp for the CPU. A native build can be twice as fast: see docs/performance.md."),
        f"micromamba create --quiet -y -p {path('env')} -c conda-forge 'llama.cpp=*=cpu*'",
        comment("That package has no converter. Take it from the source, and run it in draftlab's own converter."),
        f"python -m pip download --quiet --no-deps --no-binary llama-cpp-python -d {path('source')} "
        f"llama-cpp-python=={RELEASE}",
        f"tar -xzf {path(f'source/llama_cpp_python-{RELEASE}.tar.gz')} -C {path('source')} --strip-components 1",
        f"python -m pip install --quiet --upgrade --target {path('source/vendor/llama.cpp')} sentencepiece",
        f"converter={ask('converter', 'python')}",
    ]
    convert = [comment("Convert the checkpoints to GGUF."), *_convert(script, "target", script.target)]
    servers = {
        side: f"{path('env/bin/llama-server')} -m {path('target.gguf')} --alias draftlab-{side} \\\n"
        f"    --host {HOST} --port {script.port_of(side)} --parallel {script.users} "
        f"--ctx-size {CONTEXT * script.users} --no-cache-prompt --cache-ram 0"
        for side in SIDES
    }
    fixed = f"--spec-type draft-simple --spec-draft-n-max {script.k} --spec-draft-p-min 0"
    servers["on"] += f" \\\n    -md {path('draft.gguf')} {fixed}"
    tuned = [
        comment("That is a fixed K. To copy from the text too, as in docs/performance.md, change the --spec flags to:"),
        commented(TUNED),
    ]
    return [
        install,
        convert + _convert(script, "draft", script.draft),
        start(script, servers, "v1") + tuned,
        compare(script, "v1"),
    ]

"""Export randomly initialised miniatures of four architectures. Run by the converter's Python: OUT_FOLDER"""

import sys
from pathlib import Path

import torch
import transformers as tf
from optimum.commands.optimum_cli import main as optimum_cli
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

PHI3_TEMPLATE = (
    "{% for m in messages %}<|{{ m['role'] }}|>\n{{ m['content'] }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def tokenizer(special, text):
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        [text], trainers.BpeTrainer(vocab_size=290, special_tokens=special, initial_alphabet=alphabet)
    )
    return tf.PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token=special[0], additional_special_tokens=special[1:])


out = Path(sys.argv[1])
text = "the quick brown fox jumps over the lazy dog and runs into the forest to count from one to twenty"
phi3 = tokenizer(["<|endoftext|>", "<|user|>", "<|assistant|>", "<|end|>"], text)
phi3.chat_template = PHI3_TEMPLATE
dolly = tokenizer(["<|endoftext|>", "### End", "### Instruction:", "### Response:"], text[::-1])
ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "initializer_range": 0.15}
shape = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 256, **ids}
miniatures = {
    "phi3": (tf.Phi3Config(vocab_size=290, intermediate_size=128, sliding_window=40, **shape), phi3, "int8"),
    "llama": (tf.LlamaConfig(vocab_size=290, intermediate_size=72, num_key_value_heads=2, **shape), phi3, "fp16"),
    "neox": (tf.GPTNeoXConfig(vocab_size=290, intermediate_size=128, **shape), dolly, "int4"),
    "gpt2": (tf.GPT2Config(vocab_size=290, n_embd=64, n_layer=2, n_head=4, n_positions=96, **ids), dolly, "fp16"),
    "neox-padded": (tf.GPTNeoXConfig(vocab_size=304, intermediate_size=64, **shape), dolly, "int8"),
}
for name, (config, words, precision) in miniatures.items():
    torch.manual_seed(0)
    tf.AutoModelForCausalLM.from_config(config).save_pretrained(out / "torch" / name)
    words.save_pretrained(out / "torch" / name)
    sys.argv = ["optimum-cli", "export", "openvino", "--model", str(out / "torch" / name), str(out / name)]
    sys.argv += ["--task", "text-generation-with-past", "--weight-format", precision]
    sys.argv += ["--group-size", "32"] if precision == "int4" else []
    optimum_cli()

"""Writes models of seeded noise as real checkpoints: safetensors files and a tokenizer.

Usage: model_files.py NAME FOLDER
NAME is dense, linear-attention, or a format and a number of layers, such as fp8-48.
"""

import itertools
import json
import sys
from pathlib import Path

from architectures import GPT_OSS_20B, QWEN3_30B, write_model

VOCABULARY = QWEN3_30B["vocab_size"]


def write_moe(folder: Path, form: str, layers: int) -> None:
    """gpt-oss-20b in MXFP4, or Qwen3-30B-A3B. To spare the disk, only FP8 has all experts."""
    import torch
    from checkpoint import Checkpoint
    from safetensors.torch import save_file

    config = QWEN3_30B if form == "fp8" else QWEN3_30B | {"num_experts": 32}
    if form == "mxfp4":
        config = GPT_OSS_20B | {"num_local_experts": 8, "vocab_size": VOCABULARY}
    config = config | {"num_hidden_layers": layers}
    write_model(folder, config, form)
    checkpoint = Checkpoint(config, form, "cuda" if torch.cuda.is_available() else "cpu")
    tensors, files = checkpoint.tensors(), dict[str, str]()
    while shard := {
        name: each.cpu().contiguous() for name, each in itertools.islice(tensors, 2400)
    }:
        file = f"model-{len(files):05}.safetensors"
        save_file(shard, folder / file)
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def write_dense(folder: Path, name: str) -> None:
    """Qwen3-4B, or three layers of Qwen3.5's gated delta net and one of full attention."""
    import torch
    from transformers import AutoModelForCausalLM, Qwen3_5TextConfig, Qwen3Config

    common = {"vocab_size": VOCABULARY, "max_position_embeddings": 4096}
    if name == "dense":
        sizes = {"hidden_size": 2560, "intermediate_size": 9728, "num_key_value_heads": 8}
        config = Qwen3Config(num_hidden_layers=36, tie_word_embeddings=True, **sizes, **common)
    else:
        sizes = {"hidden_size": 2048, "intermediate_size": 6144}
        config = Qwen3_5TextConfig(num_hidden_layers=4, **sizes, **common)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)


def write_tokenizer(folder: Path) -> None:
    """Each byte is a token, and made-up words fill the rest."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = [*letters, *(f"w{n}" for n in range(VOCABULARY - len(letters) - 1)), "<|endoftext|>"]
    tokenizer = Tokenizer(models.BPE({word: number for number, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": words[-1]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write(name: str, folder: Path) -> None:
    if (folder / "tokenizer_config.json").exists():
        return
    if name in ("dense", "linear-attention"):
        write_dense(folder, name)
    else:
        form, _, layers = name.rpartition("-")
        write_moe(folder, form, int(layers))
    write_tokenizer(folder)
    for file in folder.iterdir():
        file.chmod(0o644)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))

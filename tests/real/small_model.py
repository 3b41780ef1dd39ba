"""Download SmolLM2-135M-Instruct and convert it for llama.cpp: `python -m tests.real.small_model`.

llama.cpp's own converter needs PyTorch. This one needs numpy and gguf, and knows one architecture.
"""

import json
import os
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILE = Path(__file__).parents[2] / ".ci" / "cache" / "smollm2-135m.gguf"


def read_weights(path):
    """Each tensor of a bfloat16 safetensors file, as float32."""
    import numpy

    with path.open("rb") as file:
        table = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        halves = numpy.fromfile(file, dtype="<u2")
    table.pop("__metadata__", None)
    for name, entry in table.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        start, end = (offset // 2 for offset in entry["data_offsets"])
        # A bfloat16 is the upper half of a float32.
        widened = numpy.left_shift(halves[start:end], 16, dtype=numpy.uint32)
        yield name, widened.view(numpy.float32).reshape(entry["shape"])


def pair_rotary_rows(matrix, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    half = head_size // 2
    heads = range(0, len(matrix), head_size)
    return matrix[[head + i + side for head in heads for i in range(half) for side in (0, half)]]


def describe(writer, config, tokenizer):
    from gguf import TokenType

    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def build(target):
    import gguf
    from huggingface_hub import hf_hub_download

    config, tokenizer, weights = (
        Path(hf_hub_download(REPOSITORY, name))
        for name in ("config.json", "tokenizer.json", "model.safetensors")
    )
    config = json.loads(config.read_bytes())
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, config, json.loads(tokenizer.read_bytes()))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in read_weights(weights):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = pair_rotary_rows(tensor, head_size)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        stored_name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(stored_name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


if __name__ == "__main__" and not MODEL_FILE.exists():
    build(MODEL_FILE)

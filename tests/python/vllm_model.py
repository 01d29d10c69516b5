"""A tiny random checkpoint, and what transformers makes of it."""

import torch
import transformers
from safetensors.torch import load_file, save_file

TOPK, VOCABULARY = 128, 512
SIZES = {
    "hidden_size": 256,
    "intermediate_size": 256,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 4096,
    "num_hidden_layers": 2,
    "first_k_dense_replace": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "q_lora_rank": 128,
    "index_n_heads": 32 if torch.cuda.is_available() else 16,  # Triton's interpreter is slow
    "index_topk": TOPK,
    "initializer_range": 0.06,  # so that attention decides much of the result
}
MODELS = {"deepseek_v32": {}, "glm_moe_dsa": {"indexer_types": ["full", "shared"], "indexer_rope_interleave": True}}


def save_checkpoint(folder, model_type):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **MODELS[model_type])
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return str(folder)


def add_draft_layer(checkpoint, folder):
    """A copy with a layer that predicts a further token, which transformers lacks. It has the first one's weights."""
    config, weights = transformers.AutoConfig.from_pretrained(checkpoint), load_file(f"{checkpoint}/model.safetensors")
    config.update({"num_nextn_predict_layers": 1, "first_k_dense_replace": config.num_hidden_layers + 1})
    config.save_pretrained(folder)
    first, width = "model.layers.0.", config.hidden_size
    draft = {name.removeprefix(first): value for name, value in weights.items() if name.startswith(first)}
    draft |= {f"{name}.weight": weights["model.norm.weight"] for name in ("enorm", "hnorm", "shared_head.norm")}
    draft["shared_head.head.weight"] = weights["lm_head.weight"]
    draft["eh_proj.weight"] = torch.eye(width, 2 * width, dtype=torch.bfloat16)  # the token's embedding alone
    weights |= {f"model.layers.{config.num_hidden_layers}.{name}": value.clone() for name, value in draft.items()}
    save_file(weights, f"{folder}/model.safetensors")
    return str(folder)


def random_tokens(count, seed):
    return torch.randint(VOCABULARY, (count,), generator=torch.Generator().manual_seed(seed)).tolist()


@torch.no_grad()
def run_plainly(folder, tokens, imposed=None):
    """In float32 on the CPU: the log-probabilities after each token, and what each layer's indexer chose.

    `imposed` has, for each layer, the positions to attend to instead.
    """
    model, chosen = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), {}
    for number, layer in enumerate(model.model.layers):

        def swap(_, __, positions, number=number):
            chosen[number] = positions[0]
            if imposed:  # they become a mask, so a position may stand in twice for -1
                return torch.where(imposed[number] < 0, imposed[number][:, :1], imposed[number])[None]

        if layer.self_attn.indexer is not None:
            layer.self_attn.indexer.register_forward_hook(swap)
    return model(torch.tensor([tokens])).logits[0].log_softmax(-1), chosen

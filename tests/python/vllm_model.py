"""A tiny random checkpoint, and what transformers makes of it."""

import torch
import transformers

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

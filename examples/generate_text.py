"""Generates text with SmolLM2-135M through a session, which keeps the keys and values between steps.

    python examples/generate_text.py "The capital of France is"

It needs torch, onnxscript and transformers, and downloads the model. It leaves the compiled folder `smollm2`
for generate_text.c, and checks its tokens against those of transformers.
"""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import opc

REPOSITORY, NEW_TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", 24


class Step(torch.nn.Module):
    """From new tokens and each layer's keys and values, the next token's logits and the longer caches."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, ids, *past):
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.net(ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def main(prompt):
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    net = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype="float32").eval()
    heads, width = net.config.num_key_value_heads, net.config.head_dim
    state = {f"past{k}": f"present{k}" for k in range(2 * net.config.num_hidden_layers)}
    new, old = torch.export.Dim("new", max=8192), torch.export.Dim("old", max=8192)
    program = torch.onnx.export(
        Step(net),
        (torch.ones(1, 3, dtype=torch.int64), *(torch.zeros(1, heads, 5, width) for _ in state)),
        input_names=["ids", *state],
        output_names=["logits", *state.values()],
        dynamic_shapes=({1: new}, tuple({2: old} for _ in state)),
        verbose=False,
    )
    program.save("smollm2.onnx")
    run = opc.compile("smollm2.onnx", state=state)
    run.save("smollm2")

    session = run.session(**dict.fromkeys(state, np.zeros((1, heads, 0, width), np.float32)))
    given = tokenizer(prompt).input_ids
    ids, tokens = given, []
    for _ in range(NEW_TOKENS):
        ids = [int(session(ids=np.array([ids])).argmax())]
        tokens += ids
    print(prompt + tokenizer.decode(tokens))
    print("prompt:", *given, "\ntokens:", *tokens)
    expected = net.generate(
        torch.tensor([given]), do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=None
    )
    assert tokens == expected[0, len(given) :].tolist(), "transformers gives other tokens"


if __name__ == "__main__":
    main(sys.argv[1])

"""Wrote the files beside it, under lanequant 0.2.0. Later versions must not write them again."""

from pathlib import Path

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

import lanequant
import lanequant.torch as lqt

assert lanequant.__version__ == "0.2.0"
HERE = Path(__file__).parent
SIZES = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
SIZES |= {"initializer_range": 0.1, "tie_word_embeddings": True}
EXPERTS = {"num_local_experts": 2}
IDS = torch.arange(3, 9)[None]
torch.manual_seed(0)
torch.set_grad_enabled(False)
outputs = {}

for family, scheme in {"llama": "w4a4", "mixtral": "nvfp4", "gpt_oss": "int8"}.items():
    experts = {} if family == "llama" else {**EXPERTS, "num_experts_per_tok": 2}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SIZES, **experts))
    statistics = lqt.calibrate(model.eval(), [IDS])
    lqt.quantize_(model, scheme, statistics=statistics, head=True)
    lqt.save(model, HERE / family)
    outputs[family] = model(IDS).logits
    if family == "mixtral":
        statistics.save(HERE / "importance.safetensors")
        torch.save(model.state_dict(), HERE / "mixtral-state.pt")
        outputs["importance"] = dict(statistics)

models = {}
for scheme in ("int4", "nvfp4", "mxfp4", "int8", "fp8", "mxfp8", "hif8", "w4a4"):
    model = nn.Sequential(nn.Embedding(10, 32), nn.Linear(32, 32), nn.Linear(32, 10, bias=False))
    model[2].weight = model[0].weight
    lqt.quantize_(model, scheme, statistics=lqt.calibrate(model, [IDS]), head=True)
    models[scheme], outputs[scheme] = model, model(IDS)
torch.save(models, HERE / "pickles.pt")
torch.save({scheme: model.state_dict() for scheme, model in models.items()}, HERE / "states.pt")
torch.save(outputs, HERE / "outputs.pt")

import torch
from transformers.integrations import moe

# transformers' float experts would call an operator that PyTorch 2.8 has only for GPUs.
if torch.__version__ < (2, 9):
    moe._can_use_grouped_mm = lambda *_: False

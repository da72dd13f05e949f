"""Writes a small random GPT-2 with another's tokenizer. Usage: small_model.py TOKENIZER_FOLDER OUT"""

import shutil
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

source, out = map(Path, sys.argv[1:])
torch.manual_seed(0)
GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8, n_positions=8)).save_pretrained(out)
shutil.copy(source / "tokenizer.json", out)

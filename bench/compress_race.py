#!/usr/bin/env python3
"""Compares lanequant.compress's GGUF files with llama.cpp's own, made with an importance matrix.
Both sides get the same sample text, and the same type for each tensor. It needs scripts/llama-cpp
and pip install '.[torch]', and uses again any file that it finds in WORK."""

import argparse
import re
import sys
import time
from pathlib import Path

import gguf
import torch
from manual.llama_timing import PLUGIN
from manual.programs import BUILD, llama_cpp_source, run
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanequant.torch as lqt
from lanequant.compress._text import HELD_OUT

PRESETS = {"q4_k": "Q4_K_S", "q4_0": "Q4_0"}
SEQUENCES, CHUNKS = 128, 64  # each 32,768 tokens, as lanequant.compress takes by default
THREADS = str(torch.get_num_threads())
WINDOWS = ["-c", "512", "-b", "512", "-t", THREADS]
BIN = BUILD / "bin"


def write_samples(model: Path, samples: Path) -> None:
    start, tokenizer = time.monotonic(), AutoTokenizer.from_pretrained(model)
    writer = AutoModelForCausalLM.from_pretrained(model)
    batches = lqt.generate_samples(writer, tokenizer, count=SEQUENCES + HELD_OUT)
    samples.write_text("".join(tokenizer.batch_decode(torch.cat(batches))), encoding="utf-8")
    print(f"Writing the sample text took {time.monotonic() - start:.0f} s.", flush=True)


def compress(model: Path, samples: Path, scheme: str, ours: Path) -> None:
    start, options = time.monotonic(), [f"--scheme={scheme}", f"--text={samples}"]
    run(sys.executable, "-m", "lanequant.compress", model, ours, *options)
    print(f"Making {ours.name} took {time.monotonic() - start:.0f} s.", flush=True)


def measure_importance(original: Path, samples: Path, importance: Path) -> None:
    """Like our side, it runs 8-bit weights in place of the float ones."""
    run("cmake", "--build", BUILD / "llama.cpp/build", "--target", "llama-imatrix")
    small = original.with_stem("q8_0")
    run(BIN / "llama-quantize", original, small, "q8_0")
    options = ["--parse-special", "--no-ppl", "--chunks", str(CHUNKS), *WINDOWS]
    command = BIN / "llama-imatrix", "-m", small, "-f", samples, "-o", importance
    run(*command, *options, GGML_BACKEND_PATH=str(PLUGIN))
    small.unlink()


def quantise_like(ours: Path, original: Path, importance: Path, preset: str, theirs: Path) -> None:
    types = {t.name: t.tensor_type.name for t in gguf.GGUFReader(ours).tensors}
    listed = theirs.with_suffix(".types")
    listed.write_text("".join(f"^{re.escape(name)}$={held}\n" for name, held in types.items()))
    options = "--imatrix", importance, "--tensor-type-file", listed
    run(BIN / "llama-quantize", *options, original, theirs, preset, THREADS)
    if types != {t.name: t.tensor_type.name for t in gguf.GGUFReader(theirs).tensors}:
        sys.exit(f"The tensors of {theirs} have other types than ours")


def divergence(model: Path, logits: Path, **variables: str) -> str:
    options = "--kl-divergence", "--kl-divergence-base", logits
    report = run(BIN / "llama-perplexity", "-m", model, *options, *WINDOWS, **variables)
    if not (found := re.search(r"Mean +KLD: *(\S+) +± +(\S+)", report)):
        sys.exit(f"llama-perplexity gave no KL divergence for {model}")
    return f"{float(found[1]):.4f} ± {float(found[2]):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="a float model's folder")
    add("text", type=Path, help="the text to compare the predictions on")
    add("work", type=Path, metavar="WORK", help="a folder for this model and text")
    add("--scheme", action="append", choices=PRESETS, help="repeatable; by default, both")
    options = parser.parse_args()
    model, text, work = (path.absolute() for path in (options.model, options.text, options.work))
    work.mkdir(parents=True, exist_ok=True)

    if not (samples := work / "samples.txt").exists():
        write_samples(model, samples)
    if not (original := work / "f16.gguf").exists():
        converter = llama_cpp_source() / "convert_hf_to_gguf.py"
        run(sys.executable, converter, model, "--outtype=f16", f"--outfile={original}")
    if not (importance := work / "importance.gguf").exists():
        measure_importance(original, samples, importance)
    if not (logits := work / "logits").exists():
        saving = "-f", text, "--kl-divergence-base", logits
        run(BIN / "llama-perplexity", "-m", original, *saving, *WINDOWS)

    for scheme in options.scheme or PRESETS:
        if not (ours := work / f"lanequant-{scheme}.gguf").exists():
            compress(model, samples, scheme, ours)
        if not (theirs := work / f"llama.cpp-{scheme}.gguf").exists():
            quantise_like(ours, original, importance, PRESETS[scheme], theirs)
        for file in theirs, ours:
            with_us = divergence(file, logits, GGML_BACKEND_PATH=str(PLUGIN))
            alone = divergence(file, logits)
            print(f"{file.name}: KL {with_us} with the plug-in, {alone} without", flush=True)


if __name__ == "__main__":
    main()

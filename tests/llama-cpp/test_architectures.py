"""The plug-in on a tiny model of each architecture that llama.cpp can generate."""

import os
from concurrent.futures import ThreadPoolExecutor

from support import ALONE, BIN, logits, relative_error, run


def compare(original):
    """Returns the error and the plug-in's line, or None if llama.cpp alone can't run the model."""
    model = original.with_suffix(".quantised")
    run(BIN / "llama-quantize", original, model, "q4_k_m", 1, env=ALONE, check=False)
    alone = logits(model, ALONE, cells=256, check=False)
    ours = None if alone.status else logits(model, cells=256)
    original.unlink()
    model.unlink(missing_ok=True)
    return ours and (relative_error(ours.logits, alone.logits), ours.lines[0])


def test_results_agree_with_llama_cpp_alone(tmp_path):
    run(BIN / "test-llama-archs", "--seed", 1, "--out", tmp_path, env=ALONE)
    paths = sorted(tmp_path.glob("*.gguf"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip((path.stem for path in paths), pool.map(compare, paths), strict=True))
    ran = {name: result for name, result in results.items() if result}
    with_attention = sum(line.endswith("; attention") for _, line in ran.values())
    print(f"{len(ran)} of {len(paths)} architectures ran, {with_attention} with our attention")
    assert len(ran) > 0.9 * len(paths)
    assert with_attention > 0.8 * len(paths)
    assert {name: error for name, (error, _) in ran.items() if not error < 0.05} == {}

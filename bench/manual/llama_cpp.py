"""Makes the models that the manual shows, and races llama.cpp on them."""

from pathlib import Path

from manual import shown
from manual.llama_timing import Race
from manual.programs import BUILD, llama_cpp_source, run
from manual.results import Row

MODELS = BUILD / "models"
THREADS = 2
CASES = dict.fromkeys(
    [*shown.DOWNLOADS, *shown.CHARTED.values(), *shown.OTHER_GGUF_TYPES, *shown.SERVED]
)


def model_file(case: str) -> Path:
    size, weights, _ = case.split("/")
    return MODELS / f"{size}-{weights}.gguf"


def make_models(folder: Path, python: str) -> None:
    """Types that are no preset of llama-quantize's get Q8_0 for the embeddings and the head."""
    MODELS.mkdir(exist_ok=True)
    original, partial = MODELS / "f16.gguf", MODELS / "partial.gguf"
    for size in shown.SMOLLM2_SIZES:
        source = folder.resolve() / f"SmolLM2-{size}-Instruct"
        converter = llama_cpp_source() / "convert_hf_to_gguf.py"
        run(python, converter, source, "--outtype=f16", f"--outfile={original}")
        for weights in {case.split("/")[1] for case in CASES if case.startswith(size)}:
            is_preset = weights in shown.GGUF_PRESETS
            options = [] if is_preset else ["--tensor-type", f"blk={weights}"]
            preset = weights if is_preset else "q8_0"
            run(BUILD / "bin/llama-quantize", *options, original, partial, preset)
            partial.replace(model_file(f"{size}/{weights}/0"))
    original.unlink()


def has_models() -> bool:
    return all(model_file(case).exists() for case in CASES)


def time_model(case: str, isa: str) -> Row:
    # Without the binding, two spinning threads may be left on one core.
    variables = {"OMP_PROC_BIND": "true"}
    # ggml takes many seconds for each of these, and so long a run varies little.
    repeats = 1 if "f8_e4m3" in case else 2 if case.startswith("1.7B") else 3
    race, depth = (
        Race(model_file(case), ["-t", str(THREADS)], repeats, variables),
        case.split("/")[2],
    )
    sides = race.serve() if depth == "server" else race.at_depth(int(depth))
    return {"case": case, "isa": isa} | sides


def time_models(isa: str) -> list[Row]:
    """`isa` names the back end that the plug-in chooses on this CPU."""
    return [time_model(case, isa) for case in CASES]

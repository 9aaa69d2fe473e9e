"""The manual's generated tables, in Markdown."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from manual import shown
from manual.results import Results, Row
from manual.shown import AVX2, AVX2_BASE, AVX512, AVX512_BASE, PORTABLE

ISA_NAMES = {
    AVX512: "AVX-512",
    AVX512_BASE: "AVX-512 in f32",
    AVX2: "AVX2",
    PORTABLE: "Portable",
}


def times(ratio: float) -> str:
    digits = 2 if ratio < 1.995 else 1 if ratio < 19.95 else 0
    return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN}"


class Column(NamedTuple):
    title: str
    figure: Callable[[str], float | None]  # from a row's key
    form: Callable[[float], str] = times


def table(title: str, rows: dict[str, str], columns: list[Column]) -> str:
    """`rows` gives each key's label. Rows and columns without any figure are left out."""
    cells = {
        name: [form(value) if (value := figure(key)) else "" for key in rows]
        for name, figure, form in columns
    }
    cells = {name: column for name, column in cells.items() if any(column)}
    if not cells:
        return "Not measured."
    body = [line for line in zip(rows.values(), *cells.values(), strict=True) if any(line[1:])]
    lines = [[title, *cells], ["---"] + ["---:"] * len(cells), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def by_back_end(figure: Callable[..., float | None], *isas: str) -> list[Column]:
    return [Column(ISA_NAMES[isa], partial(figure, isa=isa)) for isa in isas]


def as_timed(part: str, isa: str) -> str:
    """The linear layer's AVX2 figures are those without VNNI."""
    return AVX2_BASE if (part, isa) == ("linear", AVX2) else isa


def tokens_per_second(
    results: Results, title: str, cases: dict[str, str], isa: str = AVX512
) -> str:
    columns = []
    for figure in "prompt", "generation":
        job, speed = figure.capitalize(), partial(results.llama_cpp, isa=isa, figure=figure)
        columns += [
            Column(f"{job}, alone", partial(speed, side="stock"), "{:.0f}".format),
            Column(f"{job}, with lanequant", partial(speed, side="lanequant"), "{:.0f}".format),
            Column(f"{job} gain", partial(results.llama_cpp_gain, isa=isa, figure=figure)),
        ]
    return table(title, cases, columns)


def loading(results: Results) -> str:
    measured = partial(results.llama_cpp, isa=AVX512)
    columns = [
        Column(f"{title}, {words}", partial(measured, side=side, figure=figure), form.format)
        for figure, title, form in [
            ("megabytes", "Memory", "{:.0f} MB"),
            ("start_seconds", "Start-up", "{:.2f} s"),
        ]
        for side, words in [("stock", "alone"), ("lanequant", "with lanequant")]
    ]
    return table("SmolLM2", shown.GGUF_LOADING, columns)


def linear_over_ggml(results: Results, isa: str) -> str:
    def speed_up(weights: str, rows: int, size: str = "cache") -> float | None:
        case = shown.linear(weights, rows)
        return results.speed_up("linear", case, as_timed("linear", isa), "ggml", size)

    columns = [Column("1 token, from memory", partial(speed_up, rows=1, size="memory"))]
    columns += [Column(title, partial(speed_up, rows=m)) for m, title in shown.LINEAR_ROWS.items()]
    return table(f"Speed-up over ggml, on {ISA_NAMES[isa]}", shown.LINEAR_WEIGHTS, columns)


def attention(results: Results, isa: str) -> str:
    def row(cache: str, tokens: int) -> Row:
        size = "memory" if tokens == 1 else "cache"
        return results.row("attention", shown.attention(cache, tokens), isa, size)

    def milliseconds(cache: str, tokens: int) -> float | None:
        found = row(cache, tokens)
        return found["ns"] * math.prod(found["shape"]) / 1e6 if found else None

    def share(cache: str, tokens: int) -> float | None:
        found = row(cache, tokens)
        return found["limit_ns"] / found["ns"] if found else None

    def speed_up(cache: str, tokens: int) -> float | None:
        found = row(cache, tokens)
        return found["peers"]["ggml"] / found["ns"] if found.get("peers") else None

    columns = []
    for tokens, title in shown.ATTENTION_TOKENS.items():
        columns += [
            Column(f"{title}, ms", partial(milliseconds, tokens=tokens), "{:.3g}".format),
            Column(f"{title}, of the limit", partial(share, tokens=tokens), "{:.0%}".format),
            Column(f"{title}, over ggml", partial(speed_up, tokens=tokens)),
        ]
    return table("On AVX-512" if isa == AVX512 else "On AVX2 without VNNI", shown.CACHES, columns)


def operators_from_memory(results: Results) -> str:
    def speed(case: str, isa: str) -> float | None:
        return results.row("operators", case, isa, "memory").get("gb_per_s")

    def share(case: str, isa: str) -> float | None:
        row = results.row("operators", case, isa, "memory")
        return row["limit_ns"] / row["ns"] if row else None

    columns = []
    for isa in AVX512, AVX2:
        columns += [
            Column(f"{ISA_NAMES[isa]}, GB/s", partial(speed, isa=isa), "{:.0f}".format),
            Column(f"{ISA_NAMES[isa]}, of the limit", partial(share, isa=isa), "{:.0%}".format),
        ]
    rows = {case: shown.OPERATORS[case] for case in shown.OPERATORS_FROM_MEMORY}
    return table("From memory", rows, columns)


def costs(results: Results) -> str:
    def cost(case: str, isa: str) -> float | None:
        part = "linear" if case in shown.LINEAR_VARIANTS else "operators"
        return results.cost(part, case, as_timed(part, isa))

    rows = shown.LINEAR_VARIANTS | shown.OPERATOR_VARIANTS
    return table("Times as long", rows, by_back_end(cost, AVX512, AVX2))


def python_peers(results: Results) -> str:
    columns = [
        Column(shown.OPERATORS[case], partial(results.speed_up, "python", case, AVX512))
        for case in shown.PYTHON_CASES
    ]
    return table("Speed-up on AVX-512, over", shown.PYTHON_PEERS, columns)


def engine_peers(results: Results) -> str:
    columns = [
        Column(label, partial(results.speed_up, "python", isa=AVX512, peer=peer))
        for peer, label in shown.ENGINE_PEERS.items()
    ]
    return table("int4 on AVX-512, over", shown.ENGINE_CASES, columns)


def neon(results: Results) -> str:
    """The script's own tables, without the rows that the manual leaves out."""
    kept = []
    for text in results.document.get("neon", "Not estimated.").split("\n\n"):
        lines = text.splitlines()
        rows = [line for line in lines[2:] if line.split("|")[1].strip() in shown.NEON_LOOPS]
        kept.append("\n".join(lines[:2] + rows))
    return "\n\n".join(kept)


def headline(results: Results) -> str:
    jobs = {
        "A layer of 4-bit weights, 1 token, over ggml": ("linear", shown.linear("q4_k", 1), "ggml"),
        "The same layer, 256 tokens, over ggml": ("linear", shown.linear("q4_k", 256), "ggml"),
        "Quantising bf16 to FP8, over Highway": ("operators", shown.TO_FP8, "highway"),
        "Quantising bf16 to FP8, over plain C": ("operators", shown.TO_FP8, "plain-c"),
        "Quantising bf16 to HiFloat8, over plain C": ("operators", shown.TO_HIF8, "plain-c"),
        "Quantising bf16 to MXFP4, over plain C": ("operators", shown.TO_MXFP4, "plain-c"),
        "FlatQuant, over libxsmm": ("operators", "flat_quant/bf16/int4/112x128", "libxsmm"),
    }

    def speed_up(job: str, isa: str) -> float | None:
        part, case, peer = jobs[job]
        return results.speed_up(part, case, as_timed(part, isa), peer)

    downloads = {case: label for case, label in shown.DOWNLOADS.items() if "q4_k_m" in case}
    return "\n\n".join(
        [
            f"Tokens per second in llama.cpp, on two cores of an {results.document['cpu']}:",
            tokens_per_second(results, "SmolLM2", downloads),
            "Single calls on one of those cores, with the data in cache:",
            table("Speed-up", {job: job for job in jobs}, by_back_end(speed_up, AVX512, AVX2)),
        ]
    )


def sections(results: Results) -> dict[str, str]:
    """The text for each `<!-- NAME -->` in the manual's pages."""

    def over(peer: str, name: str, cases: dict[str, str], *isas: str) -> str:
        speed_up = partial(results.speed_up, "operators", peer=peer)
        return table(f"Speed-up over {name}", cases, by_back_end(speed_up, *isas))

    document = results.document
    return {
        "headline": headline(results),
        "cpu": f"The CPU is an {document['cpu']}.",
        "software": f"The software was {', '.join(document['software'])}.",
        "tokens": tokens_per_second(results, "SmolLM2", shown.DOWNLOADS),
        "tokens by type": tokens_per_second(results, "Weights", shown.OTHER_GGUF_TYPES),
        "tokens on avx2": tokens_per_second(results, "Weights", shown.GGUF_ON_AVX2, AVX2_BASE),
        "tokens served": tokens_per_second(results, "SmolLM2", shown.SERVED),
        "loading": loading(results),
        "linear": linear_over_ggml(results, AVX512),
        "engines": engine_peers(results),
        "linear on avx2": linear_over_ggml(results, AVX2),
        "attention": "\n\n".join(attention(results, isa) for isa in (AVX512, AVX2_BASE)),
        "plain c": over("plain-c", "plain C", shown.OPERATORS, AVX512, AVX2, PORTABLE),
        "highway": over("highway", "Highway", shown.OPERATORS, AVX512, AVX2),
        "memory": operators_from_memory(results),
        "flat quant": over("libxsmm", "libxsmm", shown.FLAT_QUANT, AVX512, AVX512_BASE, AVX2),
        "python": python_peers(results),
        "costs": costs(results),
        "neon": neon(results),
    }

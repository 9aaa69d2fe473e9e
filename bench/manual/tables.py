"""The manual's generated tables, in Markdown."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from manual import shown
from manual.results import Results, Row
from manual.shown import AVX2, AVX2_BASE, AVX512, PORTABLE

ISA_NAMES = {
    AVX512: "AVX-512",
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
        return ""
    body = [line for line in zip(rows.values(), *cells.values(), strict=True) if any(line[1:])]
    lines = [[title, *cells], ["---"] + ["---:"] * len(cells), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def by_back_end(figure: Callable[..., float | None], *isas: str) -> list[Column]:
    return [Column(ISA_NAMES[isa], partial(figure, isa=isa)) for isa in isas]


def as_timed(part: str, isa: str) -> str:
    """The linear layer's AVX2 figures are those without VNNI."""
    return AVX2_BASE if (part, isa) == ("linear", AVX2) else isa


def together(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def tokens_per_second(results: Results, title: str, cases: dict[str, str]) -> str:
    def rate(value: float) -> str:
        return f"{value:.{0 if value >= 19.95 else 1}f}"

    columns = []
    for figure in "prompt", "generation":
        job, speed = figure.capitalize(), partial(results.llama_cpp, figure=figure)
        columns += [
            Column(f"{job}, alone", partial(speed, side="stock"), rate),
            Column(f"{job}, with lanequant", partial(speed, side="lanequant"), rate),
            Column(f"{job} gain", partial(results.llama_cpp_gain, figure=figure)),
        ]
    return table(title, cases, columns)


def loading(results: Results) -> str:
    columns = [
        Column(
            f"{title}, {words}", partial(results.llama_cpp, side=side, figure=figure), form.format
        )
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


def costs(results: Results, part: str, cases: dict[str, str]) -> str:
    def cost(case: str, isa: str) -> float | None:
        return results.cost(part, case, as_timed(part, isa))

    return table("Times as long", cases, by_back_end(cost, AVX512, AVX2))


def python_peers(results: Results) -> str:
    isa = results.best_isa("python")
    columns = [
        Column(shown.OPERATORS[case], partial(results.speed_up, "python", case, isa))
        for case in shown.PYTHON_CASES
    ]
    return table(f"Speed-up on {ISA_NAMES[isa]}, over", shown.PYTHON_PEERS, columns)


def engine_peers(results: Results) -> str:
    isa = results.best_isa("engines")
    columns = [
        Column(label, partial(results.speed_up, "engines", isa=isa, peer=peer))
        for peer, label in shown.ENGINE_PEERS.items()
    ]
    return table(f"int4 on {ISA_NAMES[isa]}, over", shown.ENGINE_CASES, columns)


def neon(results: Results) -> str:
    """The script's own tables, without the rows that the manual leaves out."""
    kept = []
    for text in results.document.get("neon", "Not estimated.").split("\n\n"):
        lines = text.splitlines()
        rows = [line for line in lines[2:] if line.split("|")[1].strip() in shown.NEON_LOOPS]
        kept.append("\n".join(lines[:2] + rows))
    return "\n\n".join(kept)


def headline(results: Results) -> str:
    cases = {case: label for case, label in shown.DOWNLOADS.items() if "q4_k_m" in case}
    return together(
        f"Tokens per second in llama.cpp, on two cores of an {results.cpu('llama.cpp')}:",
        tokens_per_second(results, "SmolLM2", cases),
    )


def ascend_headline(results: Results) -> str:
    jobs = {
        "Quantising bf16 to FP8, over plain C": (shown.TO_FP8, "plain-c"),
        "The same, over our own code in Google's Highway": (shown.TO_FP8, "highway"),
        "Quantising bf16 to HiFloat8, over plain C": (shown.TO_HIF8, "plain-c"),
        "Quantising bf16 to MXFP4, over plain C": (shown.TO_MXFP4, "plain-c"),
        "FlatQuant, over libxsmm": ("flat_quant/bf16/int4/112x128", "libxsmm"),
    }

    def speed_up(job: str, isa: str) -> float | None:
        return results.speed_up("operators", jobs[job][0], isa, jobs[job][1])

    title = f"Speed-up on one core of an {results.cpu('operators')}"
    return table(title, {job: job for job in jobs}, by_back_end(speed_up, AVX512, AVX2))


def cpus(results: Results) -> str:
    sections = {
        "linear": "The linear layer, beside ggml",
        "engines": "The linear layer, beside other engines",
        "attention": "Attention",
        "operators": "Quantising, dequantising and FlatQuant",
        "python": "The same from Python",
    }
    if len({results.cpu(part) for part in sections}) == 1:
        return f"The CPU is an {results.cpu('linear')}."
    lines = [f"| {title} | {results.cpu(part)} |" for part, title in sections.items()]
    return "\n".join(["| Figures | CPU |", "| --- | --- |", *lines])


def sections(results: Results) -> dict[str, str]:
    """The text for each `<!-- NAME -->` in the manual's pages."""

    def over(peer: str, name: str, cases: dict[str, str], *isas: str) -> str:
        speed_up = partial(results.speed_up, "operators", peer=peer)
        return table(f"Speed-up over {name}", cases, by_back_end(speed_up, *isas))

    document = results.document
    return {
        "headline": headline(results),
        "ascend headline": ascend_headline(results),
        "cpus": cpus(results),
        "cpu": f"The CPU is an {results.cpu('llama.cpp')}.",
        "software": f"The software was {', '.join(document['software'])}.",
        "tokens": tokens_per_second(results, "SmolLM2", shown.DOWNLOADS),
        "tokens by type": tokens_per_second(results, "Weights", shown.OTHER_GGUF_TYPES),
        "tokens served": tokens_per_second(results, "SmolLM2", shown.SERVED),
        "loading": loading(results),
        "linear": together(*(linear_over_ggml(results, isa) for isa in (AVX512, AVX2))),
        "engines": engine_peers(results),
        "attention": together(*(attention(results, isa) for isa in (AVX512, AVX2_BASE))),
        "plain c": over("plain-c", "plain C", shown.OPERATORS, AVX512, AVX2, PORTABLE),
        "highway": over("highway", "Highway", shown.OPERATORS, AVX512, AVX2),
        "memory": operators_from_memory(results),
        "flat quant": over("libxsmm", "libxsmm", shown.FLAT_QUANT, AVX512, AVX2),
        "python": python_peers(results),
        "linear costs": costs(results, "linear", shown.LINEAR_VARIANTS),
        "costs": costs(results, "operators", shown.OPERATOR_VARIANTS),
        "neon": neon(results),
    }

"""The manual's generated tables, in Markdown."""

from collections.abc import Callable
from functools import partial

import shown
from results import Results
from shown import AVX2, AVX2_BASE, AVX512, PORTABLE

ISA_NAMES = {AVX512: "AVX-512", AVX2: "AVX2", AVX2_BASE: "AVX2", PORTABLE: "Portable"}
PYTHON_PEERS = {
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "numkong": "NumKong",
    "ml_dtypes": "ml_dtypes",
    "en_dtypes": "en_dtypes",
}

Form = Callable[[float], str]
# A column has a title, a function from a row's key to its figure, and that figure's form.
Column = tuple[str, Callable[[str], float | None], Form]


def times(ratio: float) -> str:
    digits = 2 if ratio < 2 else 1 if ratio < 20 else 0
    return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN}"


percent: Form = "{:.0%}".format
whole: Form = "{:.0f}".format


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


def tokens_per_second(results: Results, isa: str, weights: dict[str, str]) -> str:
    columns: list[Column] = []
    for figure, job in ("prompt", "Prompt"), ("generation", "Generation"):
        speed = partial(results.engine, isa=isa, figure=figure)
        columns += [
            (f"{job}, alone", partial(speed, side="stock"), whole),
            (f"{job}, with lanequant", partial(speed, side="lanequant"), whole),
            (f"{job} gain", partial(results.engine_gain, isa=isa, figure=figure), times),
        ]
    return table("Weights", weights, columns)


def engine_loading(results: Results) -> str:
    forms: list[tuple[str, str, Form]] = [
        ("megabytes", "Memory", "{:.0f} MB".format),
        ("start_seconds", "Start-up", "{:.2f} s".format),
    ]
    columns: list[Column] = [
        (f"{title}, {words}", partial(results.engine, isa=AVX512, side=side, figure=figure), form)
        for figure, title, form in forms
        for side, words in [("stock", "alone"), ("lanequant", "with lanequant")]
    ]
    return table("Weights", shown.ENGINE_WEIGHTS, columns)


def linear_over_ggml(results: Results, isa: str) -> str:
    def speed_up(weights: str, rows: int, size: str = "cache") -> float | None:
        return results.speed_up("linear", shown.linear(weights, rows), isa, "ggml", size)

    columns: list[Column] = [
        ("1 token, from memory", partial(speed_up, rows=1, size="memory"), times),
        *(
            (title, partial(speed_up, rows=rows), times)
            for rows, title in shown.LINEAR_ROWS.items()
        ),
    ]
    return table(f"Over ggml, on {ISA_NAMES[isa]}", shown.LINEAR_WEIGHTS, columns)


def linear_shares(results: Results) -> str:
    def share(weights: str, isa: str, threads: int = 1) -> float | None:
        return results.share("linear", shown.linear(weights, 1), isa, threads=threads)

    def packing(weights: str) -> float | None:
        return results.share("linear", shown.packing(weights), AVX512)

    columns: list[Column] = [
        ("1 token, AVX-512", partial(share, isa=AVX512), percent),
        ("1 token, AVX2", partial(share, isa=AVX2_BASE), percent),
        ("1 token, two threads", partial(share, isa=AVX512, threads=2), percent),
        ("Packing", packing, percent),
    ]
    return table("Share of memory speed", shown.LINEAR_WEIGHTS, columns)


def costs(results: Results, part: str, cases: dict[str, str], isas: list[str]) -> str:
    columns: list[Column] = [
        (ISA_NAMES[i], partial(results.cost, part, isa=i), times) for i in isas
    ]
    return table("Time over the ordinary case's", cases, columns)


def over(results: Results, peer: str, isas: list[str], title: str = "{}") -> list[Column]:
    speed_up = partial(results.speed_up, "operators", peer=peer)
    return [(title.format(ISA_NAMES[isa]), partial(speed_up, isa=isa), times) for isa in isas]


def operators_from_memory(results: Results) -> str:
    def speed(case: str) -> float | None:
        return results.row("operators", case, AVX512, "memory").get("gb_per_s")

    share = partial(results.share, "operators")
    columns: list[Column] = [
        ("GB/s, AVX-512", speed, whole),
        ("Share, AVX-512", partial(share, isa=AVX512), percent),
        ("Share, AVX2", partial(share, isa=AVX2), percent),
        ("Share, AVX-512 on two threads", partial(share, isa=AVX512, threads=2), percent),
    ]
    return table("From memory", shown.OPERATORS, columns)


def flat_quant(results: Results) -> str:
    share = partial(results.share, "operators", size="cache")
    isas = {AVX512: "AVX-512", "avx512-base": "AVX-512 in f32", AVX2: "AVX2"}
    columns: list[Column] = [
        (f"Share, {name}", partial(share, isa=isa), percent) for isa, name in isas.items()
    ]
    columns += over(results, "libxsmm", [AVX512, AVX2], "Over libxsmm, {}")
    return table("Token", shown.FLAT_QUANT, columns)


def python_peers(results: Results) -> str:
    speed_up = partial(results.speed_up, "python", isa=AVX512)
    columns: list[Column] = [
        (f"Over {name}", partial(speed_up, peer=peer), times) for peer, name in PYTHON_PEERS.items()
    ]
    return table("On AVX-512", shown.PYTHON_CASES, columns)


def headline(results: Results) -> str:
    jobs = {
        "A layer of 4-bit weights, 1 token, over ggml": ("linear", shown.linear("int4", 1), "ggml"),
        "The same layer, 256 tokens, over ggml": ("linear", shown.linear("int4", 256), "ggml"),
        "Quantising bf16 to FP8, over Highway": ("operators", shown.TO_FP8, "highway"),
        "Quantising bf16 to FP8, over plain C": ("operators", shown.TO_FP8, "plain-c"),
        "Quantising bf16 to HiFloat8, over plain C": ("operators", shown.TO_HIF8, "plain-c"),
        "Quantising bf16 to MXFP4, over plain C": ("operators", "mx_quant/bf16/e2m1", "plain-c"),
        "FlatQuant, over libxsmm": ("operators", "flat_quant/bf16/int4/112x128", "libxsmm"),
    }

    def speed_up(job: str, isa: str) -> float | None:
        part, case, peer = jobs[job]
        return results.speed_up(
            part, case, AVX2_BASE if (part, isa) == ("linear", AVX2) else isa, peer
        )

    columns: list[Column] = [
        (ISA_NAMES[i], partial(speed_up, isa=i), times) for i in (AVX512, AVX2)
    ]
    return "\n\n".join(
        [
            "Tokens per second in llama.cpp, with SmolLM2-360M on two cores of an "
            f"{results.document['cpu']}:",
            tokens_per_second(results, AVX512, shown.ENGINE_WEIGHTS),
            "Single calls on one of those cores, with the data in cache:",
            table("Speed-up", {job: job for job in jobs}, columns),
        ]
    )


def sections(results: Results) -> dict[str, str]:
    """By the names that the pages' markers have."""
    document, vector = results.document, [AVX512, AVX2]
    return {
        "headline": headline(results),
        "machine": f"- CPU: {document['cpu']}\n- Software: {', '.join(document['software'])}",
        "cpu": f"The CPU is an {document['cpu']}.",
        "tokens": tokens_per_second(results, AVX512, shown.ENGINE_WEIGHTS),
        "tokens on avx2": tokens_per_second(results, AVX2_BASE, shown.ENGINE_WEIGHTS),
        "loading": engine_loading(results),
        "linear": linear_over_ggml(results, AVX512),
        "linear on avx2": linear_over_ggml(results, AVX2_BASE),
        "linear shares": linear_shares(results),
        "linear costs": costs(results, "linear", shown.LINEAR_VARIANTS, [AVX512, AVX2_BASE]),
        "plain c": table(
            "Over plain C", shown.OPERATORS, over(results, "plain-c", [*vector, PORTABLE])
        ),
        "highway": table("Over Highway", shown.OPERATORS, over(results, "highway", vector)),
        "memory": operators_from_memory(results),
        "costs": costs(results, "operators", shown.OPERATOR_VARIANTS, vector),
        "flat quant": flat_quant(results),
        "python": python_peers(results),
        "neon": f"```\n{document.get('neon', 'Not estimated.').rstrip()}\n```",
    }

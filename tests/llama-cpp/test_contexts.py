"""Attention in llama.cpp's contexts, under its default options."""

import pytest
from gguf import GGMLQuantizationType as Type
from support import ALONE, logits, relative_error

LAYOUTS = {
    "one sequence": {},
    "streams": {"sequences": 3},
    "kv_rows": {"sequences": 3, "unified": True},
    "kv_rows for each sequence": {"sequences": 3, "unified": True, "batch": 1},
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def decisions(result):
    """What llama.cpp's probes have turned on and off."""
    return [line for line in result.log.splitlines() if line.startswith("resolve_fused_ops")]


@layouts
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("cache", [Type.F16, Type.Q8_0, Type.Q5_1])
def test_the_probes_decide_as_they_do_alone(model, layout, named, cache):
    ours = logits(model, contexts=2, named=named, cache=cache, **layout)
    alone = logits(model, ALONE, contexts=2, cache=cache, **layout)
    assert decisions(ours) == decisions(alone) != []
    assert ours.lines[0].endswith("cache)" if cache == Type.Q5_1 else "; attention")
    first, second = ours.logits.reshape(2, -1)
    assert first.tobytes() == second.tobytes()


@layouts
@pytest.mark.parametrize(
    ("cache", "tolerance"),
    [(Type.F32, 2e-3), (Type.F16, 2e-3), (Type.BF16, 1e-2), (Type.Q8_0, 2e-2), (Type.Q4_0, 0.1)],
)
def test_attention_agrees_with_ggml(f16_model, layout, cache, tolerance):
    """ggml has the f16 weights, so only attention differs. It rounds queries as the cache."""
    ours, alone = (logits(f16_model, env, tokens=150, cache=cache, **layout) for env in ({}, ALONE))
    assert 0 < relative_error(ours.logits, alone.logits) < tolerance


@pytest.mark.parametrize("cache", [Type.F16, Type.Q8_0])
@pytest.mark.parametrize("unified", [False, True])
def test_logits_do_not_depend_on_the_batch(model, cache, unified):
    one, twenty, all_at_once = (
        logits(model, tokens=600, batch=batch, threads=threads, cache=cache, unified=unified).output
        for batch, threads in [(1, 1), (20, 2), (512, 2)]
    )
    assert one == twenty == all_at_once


@pytest.mark.parametrize("layout", ["streams", "kv_rows for each sequence"])
def test_logits_do_not_depend_on_other_sequences(model, layout):
    """The other layout mixes the sequences' cells in one list, which changes the rounding."""
    together = logits(model, tokens=150, **LAYOUTS[layout]).logits.reshape(150, 3, -1)
    assert together[:, 0].tobytes() == logits(model, tokens=150).output

"""inspect and compare."""

import numpy as np
import pytest
from support import UP, gaussian, llama, read, refuse, report, succeed, tensor, write, write_folder


def test_inspect_counts_what_is_not_finite():
    values = np.ones(300_001)
    values[[0, 5000, -1]] = np.nan, -np.inf, np.nan
    tensors = {dtype: tensor(dtype, values) for dtype in ("F16", "BF16", "F32", "F64")}
    tensors["F8_E5M2"] = tensor("F8_E5M2", [0x7D, 0xFC, 0xFF, 0x7B])
    write("in", tensors | {"bytes": tensor("U8", [0x7F, 0xFF])})
    summary, rows = report("inspect", "in")
    for name, t in tensors.items():
        got = [rows[name][key] for key in ("dtype", "shape", "bytes", "nans", "infinities")]
        assert got == [name, list(t.shape), len(t.data), 2, 1]
    assert (summary["tensors"], summary["nans"], summary["infinities"]) == (6, 10, 5)
    assert "10 NaN, 5 infinite" in succeed("inspect", "in")


def test_inspect_describes_a_quantised_folder():
    write_folder("in", *llama())
    assert report("inspect", "in")[0]["scheme"] == "none"
    succeed("quantize", "in", "out", "--block-size", "64x32")
    summary, rows = report("inspect", "out")
    size = sum(len(t.data) for t in read("out").values())
    assert (summary["scheme"], summary["files"], summary["bytes"]) == ("fp8", 2, size)
    row = rows[f"model.layers.0.{UP}"]
    assert (row["block_size"], row["scale"]) == ([64, 32], row["name"] + "_scale_inv")
    assert "64x32" in succeed("inspect", "out")


@pytest.mark.parametrize("size", [1, 1e-30, 1e30])
def test_compare_measures_errors_worst_first(size):
    x = gaussian(50, 333).values * np.float32(size)
    changed = {"near": x * np.float32(1.001), "same": x, "far": np.where(x > 0, x, x / 2)}
    write("a", {name: tensor("F32", x) for name in changed})
    write("b", {name: tensor("F32", y) for name, y in changed.items()})
    _, rows = report("compare", "a", "b")
    assert list(rows) == ["far", "near", "same"]
    for name, y in changed.items():
        difference = y.astype("f8") - x
        error = np.linalg.norm(difference) / np.linalg.norm(x.astype("f8"))
        assert rows[name]["relative_error"] == pytest.approx(error, rel=1e-4, abs=0)
        assert rows[name]["max_error"] == pytest.approx(np.abs(difference).max(), rel=1e-4, abs=0)
    assert rows["near"]["snr_db"] == pytest.approx(60, abs=0.01)
    table = succeed("compare", "a", "b").splitlines()
    assert [line.split()[-1] for line in table[1:4]] == list(rows)


def test_compare_decodes_either_side():
    write_folder("in", *llama())
    printed = succeed("quantize", "in", "small", "--scheme", "mxfp4")
    succeed("dequantize", "small", "values", "--dtype", "f32")
    summary, rows = report("compare", "in", "small")
    assert (summary, rows) == report("compare", "in", "values")
    worst = next(iter(rows.values()))
    assert f"worst {100 * worst['relative_error']:.3g}% in " in printed
    assert report("compare", "small", "values")[0]["max_error"] == 0


def test_compare_lists_what_it_cannot_measure():
    mask, ones = tensor("F32", [-np.inf, np.nan, 1]), tensor("F32", [1, 1, 1])
    ids = tensor("I32", [1, 2, 3])
    both = {"mask": mask, "ids": ids}
    write("a", both | {"left": ones, "shape": ones, "type": ones, "nan": ones, "other ids": ids})
    unlike = {"shape": gaussian(3, 1), "type": ids, "other ids": tensor("I32", [1, 2, 4])}
    write("b", both | unlike | {"right": ones, "nan": mask})
    _, rows = report("compare", "a", "b")
    assert [(name, row.get("problem") or row["relative_error"]) for name, row in rows.items()] == [
        ("left", "only in A"),
        ("right", "only in B"),
        ("shape", "shapes differ"),
        ("type", "types differ"),
        ("nan", None),
        ("other ids", None),
        ("ids", 0),
        ("mask", 0),
    ]
    write("c", {"unrelated": ones})
    assert "nothing to compare" in refuse("compare", "a", "c")


def test_names_stay_text():
    name = 'é"\\%s\x1b[2J\n\x9b'
    write("in", {name: gaussian(2), UP: gaussian(2, 2)})
    assert name in report("inspect", "in")[1]
    for line in (["inspect", "in"], ["compare", "in", "in"], ["quantize", "in", "out"]):
        assert r'é"\%s\x1b[2J\x0a\x9b' in succeed(*line)
    assert name in read("out")

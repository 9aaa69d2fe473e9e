"""Finds one matrix's codes with the library's sweep."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import lanequant as lq

from ..._native import stored_tensor_scale
from .._codes import Codes


class Format(NamedTuple):
    codes: str
    scales: Any
    width: int  # of a block; 0 is the whole row
    step: int = 0  # what a row's length must be a multiple of, if not the width

    def fits(self, columns: int) -> bool:
        """Whether the sweep takes rows of this length."""
        if not self.width:
            return self.scales == "f32" and columns % 16 == 0
        step = self.step or self.width
        return step % 16 == 0 and step <= 256 and columns % step == 0


HEADROOM = 1.05  # for a row's scale, as the errors that are fed in make its values larger
STEPS = 32  # More would gain little, and each one reads the whole factor.


def sweep(
    matrix: Tensor,
    factor: Tensor,
    order: Tensor | None,
    form: Format,
    amax: float = 0,
    outputs: Tensor | None = None,
) -> Codes:
    """`amax` is the largest magnitude of the weights that share NVFP4's tensor scale.

    With the `outputs`' moments, in blocks [count, B, B], errors also go from row to row. Each step
    then takes a few rows of every block, and aims them to make up for the steps before.
    """
    if outputs is None:
        return _sweep_rows(matrix, factor, order, form, amax)
    count, size, _ = outputs.shape
    ranks = outputs.diagonal(dim1=1, dim2=2).argsort(dim=1, descending=True, stable=True)
    blocks = torch.arange(count)[:, None]
    backwards = ranks.flip(1)
    reversed_moments = outputs[blocks[..., None], backwards[..., None], backwards[:, None]].float()
    upper = torch.linalg.cholesky(reversed_moments).flip(1, 2)

    rows = ranks + blocks * size
    errors = matrix[rows].float()  # A step's weights become its errors.
    parts, step = [], -(-size // STEPS)
    for first in range(0, size, step):
        now = slice(first, first + step)
        shares = torch.linalg.solve_triangular(
            upper[:, now, now], upper[:, :first, now], upper=True, left=False
        )
        aims = torch.baddbmm(errors[:, now], shares.mT, errors[:, :first])
        parts.append(_sweep_rows(aims.flatten(0, 1), factor, order, form, amax))
        errors[:, now] -= parts[-1].decode().view_as(aims)
    tensors = {
        name: tensor if name == "w_tensor_scale" else torch.cat([p.tensors[name] for p in parts])
        for name, tensor in parts[0].tensors.items()
    }
    swept = torch.cat([part.flatten() for part in rows.split(step, 1)])
    return Codes(form.codes, (1, form.width), tensors).take(swept.argsort())


def _sweep_rows(
    matrix: Tensor, factor: Tensor, order: Tensor | None, form: Format, amax: float
) -> Codes:
    given = {}
    if form.scales == "e4m3":
        given["w_tensor_scale"] = torch.tensor([stored_tensor_scale(amax)], dtype=torch.float32)
    if not form.width:
        given["w_scale"] = Codes.of(matrix.float(), "int4", 0).tensors["w_scale"] * HEADROOM
    codes, scales = lq.feedback_quant(
        matrix,
        factor,
        order,
        dst_type=form.codes,
        scale_type=form.scales,
        w_col_block_size=form.width,
        threads=torch.get_num_threads(),
        **given,
    )
    chosen = {"w_scale": scales} if scales.shape[1] else {}
    return Codes(form.codes, (1, form.width), {"w": codes, **chosen, **given})

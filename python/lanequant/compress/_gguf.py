"""Writes a GGUF file that holds our codes exactly.

llama.cpp's converter and llama-quantize make a whole file from the decoded model. Our codes then
take the place of theirs.
"""

import pydoc_data.topics
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import torch
from torch import Tensor

import lanequant as lq

from .._output import staged_gguf
from .._torch_operators import as_tensor
from ..torch._config import Config
from ..torch._feedback import Format, Moments, sweep
from ..torch._models import listing
from ..torch._plan import Plan
from ._blocks import gguf_rows
from ._llama_cpp import CONVERTER, LlamaCpp
from ._rows import Found, Rows
from ._source import Source

# Each type's format, the preset that gives the other tensors their types, and the file's label.
_TYPES = {
    "q4_k": (Format("q4_k", "f32", 32, 256), "Q4_K_S", "MOSTLY_Q4_K_S"),
    "q4_0": (Format("int4", "f16", 32), "Q4_0", "MOSTLY_Q4_0"),
    "nvfp4": (Format("e2m1", "e4m3", 16, 64), "Q4_0", "MOSTLY_NVFP4"),
    "mxfp4": (Format("e2m1", "e8m0", 32), "Q4_0", "MOSTLY_MXFP4_MOE"),
}
_HEAD = Format("q6_k", "f32", 16, 256)


class GgufFile:
    groups = None  # The plan's own will do.

    def __init__(self, source: Source, path: Path, scheme: str, llama_cpp: Path | None) -> None:
        self._source, self._path, self._scheme = source, path, scheme
        self.gguf_format, self._preset, self._label = _TYPES[scheme]
        checker = ("llama-perplexity",) if scheme == "nvfp4" else ()
        self._programs = LlamaCpp(llama_cpp, ("llama-quantize", *checker))

    @contextmanager
    def begin(self, force: bool) -> Iterator[None]:
        with staged_gguf(self._path, self._source.files[0], force=force) as self._draft:
            self._scratch = self._draft.with_name("scratch")
            self._scratch.mkdir()
            # This soon shows whether llama.cpp knows the architecture and the tokeniser.
            vocabulary = self._scratch / "vocabulary.gguf"
            self._programs.run(
                CONVERTER, self._source.folder.absolute(), "--vocab-only", "--outfile", vocabulary
            )
            yield

    def plan(self, model: Any) -> Plan:
        plan = Plan(model, Config(self._scheme if "fp4" in self._scheme else "int4"))
        if not any(self.gguf_format.fits(site.shape[-1]) for site in plan.layers.values()):
            raise ValueError(
                f"{self._scheme}'s blocks divide the rows of none of the model's layers"
            )
        return plan

    def write(self, model: Any, head_inputs: list[Tensor]) -> None:
        """The model then has the file's values for the other tensors too."""
        decoded, theirs = self._scratch / "decoded.gguf", self._scratch / "theirs.gguf"
        with self._source.copy_with(model, self._scratch) as folder:
            self._programs.run(CONVERTER, folder, "--outtype", "bf16", "--outfile", decoded)
        rows = Rows(model)
        matrices = [t for t in gguf.GGUFReader(decoded).tensors if t.tensor_type.name == "BF16"]
        found = {t.name: parts for t in matrices if (parts := rows.find(t))}
        ours = {name: parts for name, parts in found.items() if all(map(rows.has_codes, parts))}
        floats = {name for name, parts in found.items() if not any(map(rows.has_codes, parts))}
        changed = {t.name for t in matrices if t.name.startswith("blk.")} - ours.keys() - floats

        # Ours get Q8_0 as it is quick to make. The changed ones keep it, so as not to lose twice.
        types = self._scratch / "types.txt"
        types.write_text("".join(f"^{re.escape(name)}$=q8_0\n" for name in [*ours, *changed]))
        threads = str(torch.get_num_threads())
        self._programs.run(
            "llama-quantize", "--tensor-type-file", types, decoded, theirs, self._preset, threads
        )
        decoded.unlink()

        reader = gguf.GGUFReader(theirs, "r+")
        # What llama-quantize leaves float, llama.cpp needs as floats.
        quantised = [t for t in reader.tensors if t.tensor_type.name.startswith(("Q", "IQ"))]
        ours = {t.name: ours[t.name] for t in quantised if t.name in ours}
        for tensor in quantised:
            if tensor.tensor_type.name == "Q6_K" and tensor.name in found:
                _improve_head(tensor, rows.of_head(found[tensor.name]), head_inputs)
        self._replace_codes(reader, rows, ours)
        if self._scheme == "nvfp4":
            self._check_against(theirs)
        for tensor in quantised:
            if tensor.name in found and tensor.name not in ours:
                rows.assign(found[tensor.name], as_tensor(lq.cast(tensor, "f32")))
        if larger := [t.name for t in quantised if t.name in changed]:
            problems = listing(dict.fromkeys(larger, "the converter changes its rows"))
            warnings.warn(f"These tensors take 8 bits:{problems}", stacklevel=1)

    def _replace_codes(self, reader: Any, rows: Rows, ours: dict[str, Found]) -> None:
        writer = gguf.GGUFWriter(self._draft, reader.fields["general.architecture"].contents())
        writer.add_file_type(gguf.LlamaFileType[self._label])
        for key, field in reader.fields.items():
            if not key.startswith("GGUF.") and key not in writer.kv_data[0]:
                item_type = field.types[-1] if len(field.types) > 1 else None
                writer.add_key_value(key, field.contents(), field.types[0], item_type)
        held = gguf.GGMLQuantizationType[self._scheme.upper()]
        for tensor in reader.tensors:
            if tensor.name not in ours:
                writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
                continue
            blocks, scales = _gathered(rows, ours[tensor.name], tensor)
            writer.add_tensor(tensor.name, blocks.numpy(), raw_dtype=held)
            if scales is not None:
                writer.add_tensor(tensor.name.replace(".weight", ".scale"), scales.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _check_against(self, reference: Path) -> None:
        """In a few architectures, llama.cpp silently ignores NVFP4's tensor scales."""
        text, logits = self._scratch / "text.txt", self._scratch / "logits"
        text.write_text(pydoc_data.topics.topics["assignment"], encoding="utf-8")
        # It judges the second half of the tokens, and gives no figure for under 100.
        options: Any = ["-f", text, "-c", "256", "--chunks", "1", "--kl-divergence-base", logits]
        self._programs.run("llama-perplexity", *options, "-m", reference)
        advice = "llama.cpp can't run this architecture in NVFP4, so choose another scheme"
        for _ in range(5):  # On a busy machine, a stock llama.cpp can lose its last lines.
            try:
                report = self._programs.run(
                    "llama-perplexity", *options, "-m", self._draft, "--kl-divergence"
                )
            except ValueError as error:
                raise ValueError(f"{advice}. {error}") from None
            if divergence := re.search(r"Mean +KLD: *(\S+)", report):
                break
        else:
            raise ValueError("llama-perplexity gave no KL divergence, so the file can't be checked")
        if not float(divergence[1]) < 0.1:
            raise ValueError(f"{advice}: it ignores the tensor scales")


def _improve_head(tensor: Any, matrix: Tensor | None, inputs: list[Tensor]) -> None:
    """llama-quantize rounds it without regard to its inputs, a few of whose channels are huge."""
    if (
        matrix is not None
        and (moments := Moments(tensor.name, ((x, None) for x in inputs))).are_useful
    ):
        fit = moments.factorise(_HEAD.width)
        tensor.data[:] = sweep(matrix, fit.factor, fit.order, _HEAD).tensors["w"].numpy()


def _gathered(rows: Rows, found: Found, tensor: Any) -> tuple[Tensor, Tensor | None]:
    """A tensor's blocks, and in NVFP4 the tensor scale of each of its experts."""
    parts = list(rows.codes(found))
    order = torch.cat([numbers for numbers, _ in parts]).argsort()
    shape = tensor.data.shape[:-1]
    blocks = torch.cat([gguf_rows(codes) for _, codes in parts])[order].view(*shape, -1)
    if "w_tensor_scale" not in parts[0][1].tensors:
        return blocks, None
    # Any scale suits a row of zeros.
    scales = [c.tensors["w_tensor_scale"] * (c.tensors["w"] & 0x77).any(1) for _, c in parts]
    by_row = torch.cat(scales)[order].view(-1, shape[-1])
    by_expert = by_row.amax(1)
    if not ((by_row == by_expert[:, None]) | (by_row == 0)).all():
        raise ValueError(f"{tensor.name} joins layers with different scales: choose another scheme")
    return blocks, by_expert

"""The options for quantising a model, as transformers takes them."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor
from transformers.quantizers import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._schemes import SCHEMES, BlockSize, block_of
from ._transform import Transform

METHOD = "lanequant"
# These round the activations too, after FlatQuant's transform. Each has its weights' scheme.
FLAT_SCHEMES = {"w4a4": "int4", "w4a4-mx": "mxfp4"}


@register_quantization_config(METHOD)
class Config(QuantizationConfigMixin):
    """For `from_pretrained(name, quantization_config=Config("int4"))`, which quantises as it loads.

    The arguments are those of `quantize_`, but for `samples`. A saved model's config has no scheme,
    since its weights describe themselves.
    """

    def __init__(
        self,
        scheme: str | None = None,
        *,
        statistics: Mapping[str, Tensor] | None = None,
        transforms: Mapping[str, Transform] | None = None,
        head: bool = False,
        skip: str | Iterable[str] = (),
        block_size: BlockSize = None,
        precise: bool = False,
        quant_method: str = METHOD,
    ) -> None:
        if scheme not in (None, *SCHEMES, *FLAT_SCHEMES):
            known = ", ".join([*SCHEMES, *FLAT_SCHEMES])
            raise ValueError(f"scheme is {scheme!r}, which is not one of {known}")
        if scheme in SCHEMES:
            block_of(scheme, block_size)
        elif block_size is not None:
            raise ValueError(f"{scheme} takes no block_size")
        if scheme in FLAT_SCHEMES and statistics is None and transforms is None:
            raise ValueError(f"{scheme} needs statistics=calibrate(model, batches), or transforms")
        if scheme not in FLAT_SCHEMES and transforms is not None:
            raise ValueError(f"transforms are for w4a4, not for {scheme}")
        self.quant_method, self.scheme, self.precise = quant_method, scheme, precise
        self.statistics, self.transforms = statistics, transforms
        self.head, self.block_size = head, block_size
        self.skip = [skip] if isinstance(skip, str) else list(skip)

    def to_dict(self) -> dict[str, Any]:
        """What a config.json holds."""
        return {"quant_method": self.quant_method, "precise": self.precise}

    def __repr__(self) -> str:
        return f"Config({self.scheme!r}, head={self.head}, precise={self.precise})"

    __eq__ = object.__eq__  # The base class would call all configs equal.
    __hash__ = object.__hash__

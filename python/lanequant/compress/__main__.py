"""Quantises a model to 4 bits, and feeds each rounding error into the weights that follow."""

import argparse
import sys
from pathlib import Path

FOLDER_SCHEMES = ("int4", "nvfp4", "mxfp4")
GGUF_SCHEMES = ("q4_k", "q4_0", "nvfp4", "mxfp4")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m lanequant.compress", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a float model: a folder, or a name on the hub")
    add("out", metavar="OUT", type=Path, help="a folder, or a file whose name ends in .gguf")
    add(
        "--scheme",
        required=True,
        choices=sorted({*FOLDER_SCHEMES, *GGUF_SCHEMES}),
        help="q4_k and q4_0 are for a GGUF file, in which int4 is q4_0",
    )
    add(
        "--text", metavar="FILE", type=Path, help="sample text; by default the model writes its own"
    )
    add("--tokens", type=int, default=32768, help="how many to calibrate on (default: %(default)s)")
    add("--seed", type=int, default=0, help="for the text that the model writes")
    add("--threads", type=int, help="by default, as many as PyTorch uses")
    add("--llama-cpp", metavar="DIR", type=Path, help="where llama.cpp is, for a GGUF file")
    add(
        "--trust-remote-code", action="store_true", help="run the Python code in the model's folder"
    )
    add("--force", action="store_true", help="replace OUT")
    options = parser.parse_args()

    options.is_gguf = options.out.suffix.lower() == ".gguf"
    if options.is_gguf and options.scheme == "int4":
        options.scheme = "q4_0"
    if not options.is_gguf and options.scheme not in FOLDER_SCHEMES:
        parser.error(f"{options.scheme} is for a GGUF file, so OUT must end in .gguf")
    for name, least in (("tokens", 64), ("seed", 0), ("threads", 1)):
        if (value := getattr(options, name)) is not None and not least <= value < 2**31:
            parser.error(f"--{name} is {value}, but must be from {least} to {2**31 - 1}")
    return options


def main() -> None:
    options = parse_arguments()
    try:
        from ._steps import compress  # This takes seconds, which --help shouldn't.

        compress(options)
    except ImportError as error:
        sys.exit(f"lanequant: {_printable(error)}. This needs the extra lanequant[torch].")
    except (MemoryError, OSError, ValueError) as error:
        sys.exit(f"lanequant: {_printable(error) or 'out of memory'}")
    except KeyboardInterrupt:
        sys.exit(130)


def _printable(error: BaseException) -> str:
    """A name from a model's files must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error))


if __name__ == "__main__":
    main()

"""Where the plug-in steps aside, and what it says."""

import re

import pytest
from support import ALONE, BIN, BUILD, ROOT, SOURCE, complete, logits, quantise, relative_error, run

EVERYTHING = r"(\d\.\d) of \1 MiB of weights; attention"


def assert_says(result, pattern):
    assert len(result.lines) == 1, result.lines
    assert re.fullmatch(pattern, result.lines[0])


def assert_steps_aside(model, reason, **variables):
    result = logits(model, variables)
    assert_says(result, f"not loaded: .*{reason}.*")
    assert result.output == logits(model, variables | ALONE).output


def compile_library(folder, code):
    (folder / "library.c").write_text(code)
    run("cc", "-shared", "-fPIC", "-o", folder / "library.so", folder / "library.c")
    return folder / "library.so"


def test_one_line_shows_at_the_normal_level(model):
    assert_says(complete(model), EVERYTHING)
    assert_says(logits(model, contexts=2), EVERYTHING)


def test_the_line_names_what_is_left(f16_model, tmp_path):
    assert_says(complete(f16_model), r"0\.0 of \S+ MiB of weights \(left: F16\); attention")
    mixed = quantise(f16_model, tmp_path / "mixed.gguf", "--tensor-type", "ffn_up=iq3_s", "q8_0")
    assert_says(
        complete(mixed, "--flash-attn", "off"),
        r"1\.0 of 1\.1 MiB of weights \(left: IQ3_S\); no attention \(.* no flash attention .*\)",
    )


def test_the_variable_chooses(model):
    assert_says(logits(model, {"LANEQUANT_TAKE": "all"}), EVERYTHING)
    assert_says(logits(model, {"LANEQUANT_TAKE": "auto"}), EVERYTHING)
    lines = {"weights": r"(\S+) of \1 .*; no attention .*", "attention": "no weights .*; attention"}
    for word, line in lines.items():
        result = logits(model, {"LANEQUANT_TAKE": word})
        assert_says(result, line)
        assert 0 < relative_error(result.logits, logits(model, ALONE).logits) < 0.05
    assert_steps_aside(model, "is none", LANEQUANT_TAKE="none")
    assert_steps_aside(model, "must be auto, all", LANEQUANT_TAKE="wieghts")


def test_a_cpu_without_vectors(model):
    assert_steps_aside(model, "slower than ggml", LANEQUANT_ISA="portable")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ('const char *ggml_commit(void) { return "1234567"; }', "commit 1234567"),
        ('const char *ggml_version(void) { return "99.0.0"; }', "this is 99.0.0"),
        ("long ggml_tensor_overhead(void) { return 1024; }", "other structures"),
    ],
)
def test_another_ggml(model, tmp_path, code, reason):
    assert_steps_aside(model, f"{reason}.*rebuild it", LD_PRELOAD=compile_library(tmp_path, code))


def test_another_interface_does_not_compile(tmp_path):
    header = (SOURCE / "ggml/src/ggml-backend-impl.h").read_text()
    changed = re.sub(r"(define GGML_BACKEND_API_VERSION) .*", r"\1 99", header)
    (tmp_path / "ggml-backend-impl.h").write_text(changed)
    folders = (
        tmp_path,
        ROOT / "include",
        SOURCE / "ggml/include",
        BUILD / "llama.cpp/build/ggml/src",
    )
    host = ROOT / "integrations/llama.cpp/host.c"
    result = run("cc", "-E", *(f"-I{folder}" for folder in folders), host, check=False)
    assert result.status
    assert "knows only version" in result.log


def test_a_ggml_without_openmp(model):
    build = BUILD / "llama.cpp/build-without-openmp"
    options = "GGML_OPENMP=OFF GGML_BACKEND_DL=ON GGML_NATIVE=OFF LLAMA_BUILD_COMMON=OFF"
    options += " LLAMA_BUILD_APP=OFF CMAKE_BUILD_TYPE=None"
    variables = {"GIT_CEILING_DIRECTORIES": BUILD, "CCACHE_BASEDIR": BUILD}
    definitions = [f"-D{option}" for option in options.split()]
    run("cmake", "-S", SOURCE, "-B", build, "-GNinja", *definitions, env=variables)
    run("ninja", "-C", build, "ggml-cpu", env=variables)
    # A program loads the CPU back end that lies beside it.
    program = build / "bin/llama-completion"
    run("cp", BIN / program.name, program)

    def complete_there(**variables):
        options = ["-no-cnv", "-p", "Once", "-n", 4, "-t", 1, "--temp", 0]
        return run(program, "-m", model, *options, env=variables)

    result = complete_there()
    assert_says(result, "not loaded: .*same OpenMP library")
    assert result.output == complete_there(**ALONE).output
    assert_says(complete_there(LANEQUANT_TAKE="all"), EVERYTHING)


def test_a_gpu_keeps_its_weights_and_its_cache(model):
    result = logits(model, gpus=1)
    assert_says(result, r"no weights \(left: all, for the GPU to borrow\); no attention .*")
    assert result.output == logits(model, ALONE, gpus=1).output


def test_layers_that_are_not_on_the_gpu(model):
    alone = logits(model, ALONE, gpus=1, gpu_layers=2)
    usual = logits(model, gpus=1, gpu_layers=2)
    assert_says(usual, "no weights .*; attention")
    asked = logits(model, {"LANEQUANT_TAKE": "all"}, gpus=1, gpu_layers=2)
    assert "lanequant model buffer size" in asked.log
    for result in usual, asked:
        assert relative_error(result.logits, alone.logits) < 0.05


@pytest.mark.parametrize("env", [ALONE, {}])
def test_two_gpus_are_still_pipelined(model, env):
    assert "pipeline parallelism enabled" in logits(model, env, gpus=2).log


def test_amx_keeps_its_weights(model):
    result = logits(model, amx=True)
    assert_says(result, r"0\.0 of \S+ MiB of weights \(left: those of AMX\); attention")
    assert "AMX model buffer size" in result.log
    assert_says(logits(model, {"LANEQUANT_TAKE": "all"}, amx=True), EVERYTHING)


def test_the_device_that_is_listed_can_be_named(model):
    assert b"  lanequant: " in run(BIN / "llama-completion", "--list-devices").output
    options = ["--temp", 0, "--cache-type-k", "q8_0", "--cache-type-v", "q8_0"]
    named = complete(model, "--device", "lanequant", *options)
    assert_says(named, EVERYTHING)
    assert named.output == complete(model, *options).output


def test_threads_beyond_the_cores_do_not_wait_for_each_other(model):
    """Threads that take turns on a core sleep at each node. The main one counts its sleeps."""
    ours, alone = (logits(model, env, threads=64, tokens=40, batch=1) for env in ({}, ALONE))
    assert ours.output == logits(model, tokens=40, batch=1).output
    assert ours.figure("voluntary_ctxt_switches") < alone.figure("voluntary_ctxt_switches") / 2


def test_a_program_can_still_abort_a_batch(model):
    result = logits(model, abort=True, check=False)
    assert (result.status, result.output) == (1, b"")

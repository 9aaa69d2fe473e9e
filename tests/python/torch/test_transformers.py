"""Our models through transformers' own calls, and what `load` and `save` add to those."""

import copy
import json
import os
import pickle
import signal
import subprocess
import sys
import weakref

import pytest
import torch
import transformers
from tiny_models import (
    FAMILIES,
    SCHEMES,
    assert_near,
    decoded,
    lanequant,
    logits,
    quantised,
    quantised_weights,
    tiny,
    tokens,
)
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

import lanequant.torch as lqt
from lanequant._checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:A quantised weight was changed")


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def t5(**changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 160, "d_model": 64, "d_ff": 96, "d_kv": 32, "num_heads": 2}
    config = transformers.T5Config(**sizes, num_layers=1, decoder_start_token_id=0, **changes)
    return transformers.T5ForConditionalGeneration(config).eval()


@pytest.mark.parametrize(
    ("family", "scheme"),
    [(family, "nvfp4") for family in (*FAMILIES, "gpt2")] + [("llama", s) for s in SCHEMES],
)
def test_quantising_while_loading_is_quantize_and_saves(family, scheme, tmp_path):
    model = tiny(family)
    model.save_pretrained(tmp_path / "float")
    options = {"statistics": lqt.calibrate(model, [tokens()]), "head": True, "precise": True}
    # A Config can't fold the channel scales away, and with given transforms nor does quantize_.
    transforms = lqt.flat_transforms(model, options["statistics"]) if scheme == "w4a4" else None
    lqt.quantize_(model, scheme, transforms=transforms, **options)
    config = lqt.Config(scheme, **options)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "float", quantization_config=config)
    loaded.save_pretrained(tmp_path / "small", max_shard_size="40KB")
    again, report = AutoModelForCausalLM.from_pretrained(
        tmp_path / "small", output_loading_info=True
    )
    assert not any(report.values())
    for twin in (loaded, again, copy.deepcopy(again), pickle.loads(pickle.dumps(again))):
        assert quantised_weights(twin).keys() == quantised_weights(model).keys()
        assert logits(twin).equal(logits(model))


def test_loading_holds_few_float_layers_at_once(tmp_path, monkeypatch):
    tiny("llama", num_hidden_layers=6).save_pretrained(tmp_path)
    read, arrays, counts = Checkpoint.read, [], []

    def counting_read(*arguments):
        array = read(*arguments)
        arrays.append(weakref.ref(array.base))
        counts.append(sum(found() is not None for found in arrays))
        return array

    monkeypatch.setattr(Checkpoint, "read", counting_read)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=lqt.Config("int4"))
    assert len(counts) == len(quantised_weights(model)) == 6 * 7 and max(counts) <= 7


def test_pytorchs_own_files_and_a_new_head(tmp_path):
    model = tiny("llama")
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    config = lqt.Config("int8")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)
    lqt.quantize_(model, "int8")
    assert logits(loaded).equal(logits(model))
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path, quantization_config=config
    )
    assert classifier.score.weight.requires_grad and len(quantised_weights(classifier)) == 14


@pytest.mark.parametrize("family", ["llama", "mixtral"])
def test_parts_and_wholes_save_their_codes(family, tmp_path):
    model = quantised(family)
    model.model.save_pretrained(tmp_path / "part")
    part = AutoModel.from_pretrained(tmp_path / "part")
    assert part(tokens())[0].equal(model.model(tokens())[0])

    around = tiny(family)
    around.model = part
    with_a_block = tiny(family)
    lqt.quantize_(with_a_block.model.layers[1], "int8")
    with_a_layer = tiny(family, tie_word_embeddings=False)
    with_a_layer.lm_head = lqt.Linear.from_float(with_a_layer.lm_head, "fp8")
    for number, whole in enumerate((around, with_a_block, with_a_layer)):
        whole.save_pretrained(tmp_path / str(number))
        assert logits(AutoModelForCausalLM.from_pretrained(tmp_path / str(number))).equal(
            logits(whole)
        )
    assert not hasattr(tiny(family), "hf_quantizer")


def test_saving_over_the_source(tmp_path):
    tiny("llama").save_pretrained(tmp_path, max_shard_size="100KB")
    model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=lqt.Config("int8"))
    want = logits(model)
    model.save_pretrained(tmp_path)
    assert logits(model).equal(want) and logits(lqt.load(tmp_path)).equal(want)


def test_a_process_without_lanequant_gets_an_error(tmp_path):
    for family in ("llama", "mixtral", "gpt_oss", "gpt2"):
        for scheme in ("int4", "int8", "fp8", "w4a4")[: 3 + (family == "llama")]:
            quantised(family, scheme).save_pretrained(tmp_path / f"{family}-{scheme}")
    script = """if True:
        import pathlib, sys, transformers
        for folder in pathlib.Path(sys.argv[1]).iterdir():
            try:
                transformers.AutoModel.from_pretrained(folder)
            except RuntimeError:
                continue
            sys.exit(f"{folder} was loaded")"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_load_takes_transformers_options(tmp_path):
    root, nested, variant = quantised(), quantised(scheme="int8"), quantised(scheme="fp8")
    root.save_pretrained(tmp_path)
    nested.save_pretrained(tmp_path / "v2")
    variant.save_pretrained(tmp_path, variant="fp8", max_shard_size="40KB")
    for want, options in ((root, {}), (nested, {"subfolder": "v2"}), (variant, {"variant": "fp8"})):
        for load in (lqt.load, AutoModelForCausalLM.from_pretrained):
            assert logits(load(tmp_path, **options)).equal(logits(want))
    for options in ({"torch_dtype": torch.float16}, {"dtype": "float16"}):
        model = lqt.load(tmp_path, **options)
        assert {parameter.dtype for parameter in model.parameters()} == {torch.float16}
    assert lqt.load(tmp_path, use_cache=False).config.use_cache is False
    with pytest.raises(TypeError, match="nonsense"):
        lqt.load(tmp_path, nonsense=1)


@pytest.mark.parametrize("is_float", [True, False])
def test_device_map_counts_the_quantised_bytes(is_float, tmp_path):
    model = tiny("llama", hidden_size=256, intermediate_size=512, num_hidden_layers=4)
    count, float_bytes = model.num_parameters(), model.get_memory_footprint()
    options = {"quantization_config": lqt.Config("int4")} if is_float else {}
    if not is_float:
        lqt.quantize_(model, "int4")
    model.save_pretrained(tmp_path)
    options |= {"device_map": "auto"}
    loaded = AutoModelForCausalLM.from_pretrained(
        tmp_path, max_memory={"cpu": float_bytes // 4}, **options
    )
    assert loaded.num_parameters() == count and loaded.get_memory_footprint() < float_bytes / 4
    assert logits(loaded).isfinite().all()
    with pytest.raises(ValueError, match="must fit in the CPU's memory"):
        AutoModelForCausalLM.from_pretrained(
            tmp_path, max_memory={"cpu": float_bytes // 10}, **options
        )


@pytest.mark.parametrize("family", ["llama", "qwen3"])  # tied, and not
@pytest.mark.parametrize("size", [150, 170])
def test_resizing_with_a_quantised_head(family, size, tmp_path):
    model = quantised(family, head=True, precise=True)
    ids = tokens().clamp(max=149)
    want = model(ids).logits[..., :150]
    model.resize_token_embeddings(size)
    assert model(ids).logits.shape[-1] == size
    assert_near(model(ids).logits[..., :150], want, 1e-3)
    model.save_pretrained(tmp_path)
    assert lqt.load(tmp_path)(ids).logits.equal(model(ids).logits)


@pytest.mark.parametrize("family", ["llama", "mixtral", "gpt2"])
def test_dequantize_gives_an_ordinary_model(family, tmp_path):
    model = quantised(family, "fp8", head=True)
    twin = decoded(model, tiny(family))
    model.save_pretrained(tmp_path / "small")
    assert not quantised_weights(model.dequantize())
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert_near(logits(model), logits(twin), 1e-5)
    model.save_pretrained(tmp_path / "got")
    twin.save_pretrained(tmp_path / "want")
    assert files(tmp_path / "got") == files(tmp_path / "want")


def test_conversions_and_generation(tmp_path):
    quantised(head=True).save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    want = logits(model)
    assert_near(logits(model.half()), want, 0.05)
    model.float().tie_weights()
    assert model.lm_head.weight is model.model.embed_tokens.weight and quantised_weights(model)
    for options in ({"num_beams": 2}, {"cache_implementation": "static"}):
        assert model.generate(tokens(), min_new_tokens=3, max_new_tokens=3, **options).shape == (
            2,
            15,
        )


def test_gpt2_runs_on_its_codes(tmp_path):
    model = quantised("gpt2", "int8", precise=True)
    assert len(quantised_weights(model)) == 8
    assert model.transformer.h[0].mlp.c_fc.weight.shape == (64, 256)
    twin = decoded(model, tiny("gpt2"))
    assert_near(logits(model), logits(twin), 1e-3)
    assert not logits(model).equal(logits(twin))
    lqt.save(model, tmp_path / "small")
    lanequant("dequantize", "--dtype", "f32", tmp_path / "small", tmp_path / "float")
    assert logits(AutoModelForCausalLM.from_pretrained(tmp_path / "float")).equal(logits(twin))


def test_t5_in_f16_keeps_its_large_outputs(tmp_path):
    model = t5()
    model.encoder.block[0].layer[1].DenseReluDense.wo.weight.data *= 100_000
    model.save_pretrained(tmp_path / "float")
    want = model.encoder(tokens())[0]
    load = transformers.T5ForConditionalGeneration.from_pretrained
    in_place = load(tmp_path / "float", dtype=torch.float16)
    lqt.quantize_(in_place, "int8")
    in_place.save_pretrained(tmp_path / "small")
    config = lqt.Config("int8")
    on_loading = load(tmp_path / "float", dtype=torch.float16, quantization_config=config)
    for twin in (in_place, on_loading, lqt.load(tmp_path / "small", dtype=torch.float16)):
        assert twin.encoder.block[0].layer[1].DenseReluDense.wo.weight.dtype == torch.float32
        assert_near(twin.encoder(tokens())[0], want, 0.03)


def test_calibrating_an_encoder_and_its_decoder():
    masked = {"input_ids": tokens(), "attention_mask": torch.ones_like(tokens())}
    layers = {name for name, p in t5().named_parameters() if p.ndim == 2 and "Dense" in name}
    for batch in (tokens(), masked, {**masked, "labels": tokens()[:, :5].clone()}):
        assert layers < lqt.calibrate(t5(), [batch]).keys()
    with pytest.raises(TypeError, match="tokeniser"):
        lqt.calibrate(t5(), ["text"])


@pytest.mark.parametrize("is_float", [True, False])
def test_bert_with_an_unused_pooler(is_float, tmp_path):
    config = tiny("llama").config.to_diff_dict()
    config = AutoConfig.for_model(
        "bert", **{k: v for k, v in config.items() if "size" in k or "num" in k}
    )
    model = transformers.BertForPreTraining(config).eval()
    model.save_pretrained(folder := tmp_path / "float")
    config.architectures = ["BertForMaskedLM"]
    config.save_pretrained(folder)
    if not is_float:
        lanequant("quantize", folder, folder := tmp_path / "small", "--scheme", "int8")
    with pytest.warns(UserWarning, match=r"pooler\.dense\.\w+: not used"):
        loaded = lqt.load(folder)
    assert_near(logits(loaded), model(tokens()).prediction_logits, 0.03)


def test_save_replaces_only_a_model_and_only_with_force(tmp_path):
    quantised(scheme="int8").save_pretrained(tmp_path, max_shard_size="40KB")
    mine = {"notes.txt": b"mine", "model-best-of-3.safetensors": b"mine"}
    for name, data in mine.items():
        (tmp_path / name).write_bytes(data)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    model, before = quantised(), files(tmp_path)
    with pytest.raises(FileExistsError, match="force"):
        lqt.save(model, tmp_path)
    assert files(tmp_path) == before

    lqt.save(model, tmp_path, force=True)
    assert files(tmp_path).keys() == {
        *mine,
        "config.json",
        "generation_config.json",
        "model.safetensors",
    }
    assert mine.items() <= files(tmp_path).items()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert logits(lqt.load(tmp_path)).equal(logits(model))


def test_save_keeps_unrelated_configs(tmp_path):
    (tmp_path / "generation_config.json").write_text("{}")
    with pytest.raises(FileExistsError, match="generation_config"):
        lqt.save(quantised(), tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"mine": 1}))
    before = files(tmp_path)
    lqt.save(lqt.Linear.from_float(torch.nn.Linear(32, 8)), tmp_path, force=True)
    assert before.items() < files(tmp_path).items()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_save_leaves_the_old_model_alone(number, tmp_path):
    quantised(scheme="int8").save_pretrained(tmp_path / "model")
    model, before = quantised(), files(tmp_path / "model")
    write = model.save_pretrained

    def interrupted(folder):
        write(folder)
        os.kill(os.getpid(), number)

    model.save_pretrained = interrupted

    def save():
        torch.set_num_threads(1)  # After a fork, PyTorch would wait for its parent's threads.
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        lqt.save(model, tmp_path / "model", force=True)

    child = torch.multiprocessing.get_context("fork").Process(target=save, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode not in (0, None)
    assert files(tmp_path / "model") == before and len(list(tmp_path.iterdir())) == 1

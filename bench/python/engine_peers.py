"""The int4 layers of OpenVINO and ONNX Runtime. Like ours, both round x to int8 in blocks."""

import importlib.util
from typing import Any

import numpy as np
from jobs import Call, Job


def openvino_call(x: Any, unsigned: Any, scale: Any) -> Call:
    import openvino as ov
    import openvino.opset13 as ops

    rows, blocks = scale.shape
    codes = ov.Tensor(ov.Type.u4, [rows, blocks, x.shape[1] // blocks])
    codes.data[:] = unsigned.ravel()
    # The CPU plug-in keeps weights compressed if they are decoded by just these steps.
    zero = ops.convert(ops.constant(np.full((1, 1, 1), 8, np.uint8), ov.Type.u4), ov.Type.f16)
    centred = ops.subtract(ops.convert(ov.op.Constant(codes), ov.Type.f16), zero)
    weights = ops.reshape(ops.multiply(centred, scale[..., None]), [rows, x.shape[1]], False)
    given = ops.parameter(x.shape, np.float32)
    product = ops.matmul(given, ops.convert(weights, ov.Type.f32), False, True)
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32,
    }
    model = ov.Core().compile_model(ov.Model([product], [given]), "CPU", settings)
    request = model.create_infer_request()
    request.set_input_tensor(ov.Tensor(x, shared_memory=True))
    return lambda: request.infer(share_outputs=True)[0]


def onnxruntime_call(x: Any, unsigned: Any, scale: Any) -> Call:
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    rows, blocks = scale.shape
    sizes = {"K": x.shape[1], "N": rows, "bits": 4, "block_size": x.shape[1] // blocks}
    node = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", accuracy_level=4, **sizes
    )
    weights = [
        numpy_helper.from_array(unsigned.reshape(rows, blocks, -1), "w"),
        numpy_helper.from_array(scale.astype(np.float32), "s"),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "linear", *ends, weights)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def peers(job: Job) -> dict[str, Call]:
    if job.operator != "linear":
        return {}
    x, codes, scale = job.inputs
    unsigned = codes ^ 0x88  # both store each code plus 8
    makers = {"openvino": openvino_call, "onnxruntime": onnxruntime_call}
    return {
        name: make(x, unsigned, scale)
        for name, make in makers.items()
        if importlib.util.find_spec(name)
    }

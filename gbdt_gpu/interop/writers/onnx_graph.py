"""An ONNX graph, built node by node. Only this module imports the onnx package."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gbdt_gpu import extras
from gbdt_gpu.interop.writers.source import distinct_name

ML = "ai.onnx.ml"
# TreeEnsemble, the only tree operator with float64 results, came with these.
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10


class Graph:
    """Values are known by their names. None but an input takes one of the `reserved` names."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._onnx = extras.require("onnx", "onnx", "writing ONNX")
        self._taken = {"", *reserved}
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._constants: list[Any] = []

    def free_name(self, wanted: str) -> str:
        return distinct_name(wanted, self._taken)

    def _described(self, name: str, dtype: Any, row_shape: Iterable[int]) -> Any:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *row_shape])

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._inputs.append(self._described(name, dtype, [width]))
        return name

    def output(self, wanted: str, value: str, dtype: Any, *row_shape: int) -> None:
        name = self.free_name(wanted)
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, row_shape))

    def _name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = self.free_name(f"constant{len(self._constants)}")
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: Any, results: int = 1, **attributes: Any) -> str:
        """The node's first result. Inputs that are not names are constants; arrays are tensors."""
        stem = f"{operator}{len(self._nodes)}"
        names = [self.free_name(stem) for _ in range(results)]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = self._onnx.numpy_helper.from_array(value)
        sources = list(map(self._name_of, inputs))
        self._nodes.append(self._onnx.helper.make_node(operator, sources, names, **attributes))
        return names[0]

    def cast(self, value: str, dtype: Any) -> str:
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", value, to=kind)

    def to_bytes(self, metadata: Mapping[str, str]) -> bytes:
        helper = self._onnx.helper
        model = helper.make_model(
            helper.make_graph(self._nodes, "model", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in _OPSETS],
            ir_version=_IR_VERSION,
            producer_name="gbdt_gpu",
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()  # type: ignore[no-any-return]

"""The few fields of an ONNX file that kda edits. protobuf carries the rest through.

onnxruntime already brings protobuf, while the `onnx` package would add 23 MB to the plain install.
The numbers are those of `onnx.proto`.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FLOAT = 1
"""The `data_type` of a float32 tensor."""

_FIELDS = {
    "Entry": {"key": (1, "string"), "value": (2, "string")},
    "Tensor": {
        "dims": (1, "int64[]"),
        "data_type": (2, "int32"),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
    },
    "Node": {
        "input": (1, "string[]"),
        "output": (2, "string[]"),
        "name": (3, "string"),
        "op_type": (4, "string"),
    },
    "Graph": {"node": (1, "Node[]"), "initializer": (5, "Tensor[]")},
    "Model": {"graph": (7, "Graph"), "metadata_props": (14, "Entry[]")},
}


def parse(content: bytes) -> Any:
    """An ONNX file as a protobuf message, which has `_FIELDS` and serialises whole."""
    file = descriptor_pb2.FileDescriptorProto(name="kda_onnx.proto")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for title, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            field = message.field.add(name=title, number=number)
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in _FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model")).FromString(content)

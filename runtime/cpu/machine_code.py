"""A function that was compiled for the CPU, as bytes: a line of JSON, and then the object file."""

import json
from dataclasses import dataclass

from linfuse.runtime.signature import Signature, from_json, to_json


@dataclass(frozen=True)
class MachineCode:
    signature: Signature
    cpu: str
    features: str
    """As LLVM writes them: "+avx2,-avx512f"."""
    object_file: bytes

    def encode(self) -> bytes:
        head = {"signature": to_json(self.signature), "cpu": self.cpu, "features": self.features}
        return json.dumps(head).encode() + b"\n" + self.object_file

    @classmethod
    def decode(cls, encoded: bytes) -> "MachineCode":
        line, _, object_file = encoded.partition(b"\n")
        try:
            head = json.loads(line)
            return cls(from_json(head["signature"]), head["cpu"], head["features"], object_file)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"the code's description is malformed: {error}") from error

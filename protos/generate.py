"""Compile the schemas here into the descriptors that mltool loads: python protos/generate.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

PROTOS = Path(__file__).parent
DESCRIPTORS = PROTOS.parent / "mltool" / "formats" / "protobuf" / "descriptors"


def compiled(schema: Path) -> bytes:
    """The schema as one serialized FileDescriptorProto, which every protobuf version loads."""
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / "descriptors"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTOS}", f"--descriptor_set_out={target}"]
        subprocess.run([*protoc, schema.name], check=True)
        return FileDescriptorSet.FromString(target.read_bytes()).file[0].SerializeToString(deterministic=True)


if __name__ == "__main__":
    for schema in PROTOS.glob("*.proto"):
        (DESCRIPTORS / f"{schema.stem}.binpb").write_bytes(compiled(schema))

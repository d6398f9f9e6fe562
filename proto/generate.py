"""Regenerate the client's protobuf code from mpcloop.proto: python proto/generate.py [FOLDER]"""

import sys
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).parent
target = sys.argv[1] if len(sys.argv) > 1 else PROTO.parent / "clients" / "python"
outputs = [f"--{kind}_out={target}" for kind in ("python", "pyi", "grpc_python")]
# Mapping the folder to the package's name makes the generated imports right.
arguments = [f"-Impcloop_client={PROTO}", *outputs, "mpcloop_client/mpcloop.proto"]
sys.exit(protoc.main(["protoc", *arguments]))

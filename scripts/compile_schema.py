"""Compile proto/*.proto to the descriptors that the package loads: compile_schema.py [OUT]."""

import sys
from pathlib import Path

from grpc_tools import protoc

project = Path(__file__).resolve().parent.parent
output = sys.argv[1] if len(sys.argv) > 1 else project / "caffetools/proto/schema.binpb"
sources = sorted(path.name for path in project.glob("proto/*.proto"))
flags = [f"--proto_path={project / 'proto'}", f"--descriptor_set_out={output}", "--include_imports"]
sys.exit(protoc.main(["protoc", *flags, *sources]))

"""Protocol Buffers without generated code. Importing anything below this package loads the protobuf library."""

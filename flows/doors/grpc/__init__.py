"""The gRPC door. Importing anything here but `port` loads the gRPC library, which must not be forked."""

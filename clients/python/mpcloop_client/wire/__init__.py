"""Messages to and from protobuf. The client uses one direction of each, the service the other."""

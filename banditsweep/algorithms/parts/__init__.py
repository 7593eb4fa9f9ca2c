"""What policies are built from: arrays, random draws, the network, its trainer and the ridge head."""

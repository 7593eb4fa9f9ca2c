"""The network behind the neural models: compiled for a CPU, and in torch for a GPU."""

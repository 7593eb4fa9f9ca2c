"""The named algorithms, a file each. Each is an exploration rule on a reward model."""

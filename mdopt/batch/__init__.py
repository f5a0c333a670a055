"""Many fits from one config. Each is a `mdopt fit` process with a config of its own."""

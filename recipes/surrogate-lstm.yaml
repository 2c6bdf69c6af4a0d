# A baseline of the surrogate paper: an LSTM that ignores the topology.
base: surrogate-6h-paper
model:
  init_args:
    net:
      init_args:
        variant: lstm
trainer:
  default_root_dir: runs/surrogate-lstm

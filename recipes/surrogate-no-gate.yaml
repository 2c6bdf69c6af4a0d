# A baseline of the surrogate paper: its own network without the gate.
base: surrogate-6h-paper
model:
  init_args:
    net:
      init_args:
        variant: no_gate
trainer:
  default_root_dir: runs/surrogate-no-gate

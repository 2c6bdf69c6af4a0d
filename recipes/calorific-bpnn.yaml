# A baseline of the calorific paper: a shallow network.
base: calorific-15h-paper
half: false
model:
  init_args:
    net:
      init_args:
        kind: bpnn
trainer:
  default_root_dir: runs/calorific-bpnn

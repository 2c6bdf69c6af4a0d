# A baseline of the calorific paper: the convolutions alone.
base: calorific-15h-paper
half: false
model:
  init_args:
    net:
      init_args:
        kind: cnn
trainer:
  default_root_dir: runs/calorific-cnn

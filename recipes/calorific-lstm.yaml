# A baseline of the calorific paper: the LSTM alone.
base: calorific-15h-paper
half: false
model:
  init_args:
    net:
      init_args:
        kind: lstm
trainer:
  default_root_dir: runs/calorific-lstm

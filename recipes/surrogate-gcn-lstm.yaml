# A baseline of the surrogate paper: a GCN-LSTM that treats all elements alike.
base: surrogate-6h-paper
model:
  init_args:
    net:
      init_args:
        variant: gcn_lstm
trainer:
  default_root_dir: runs/surrogate-gcn-lstm

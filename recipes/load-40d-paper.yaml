# The published incremental LSTM on the built-in city. About 2 minutes on one core.
seed_everything: 1234
threads: 1
model:
  class_path: gaszoo.models.load.module.Load
  init_args:
    net:
      class_path: gaszoo.models.load.incremental_net.IncrementalNet
    learning_rate: 0.003
    weight_decay: 0.01
data:
  class_path: gaszoo.datamodules.load.LoadData
  init_args:
    view: windows
trainer:
  default_root_dir: runs/load-40d-paper
  max_epochs: 100
  check_val_every_n_epoch: 5
  log_every_n_steps: 10
  callbacks:
    - class_path: lightning.pytorch.callbacks.EarlyStopping
      init_args:
        monitor: val/loss
        patience: 10
        strict: false

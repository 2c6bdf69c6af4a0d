# The published GCN-BiLSTM on the built-in 27 users. About 5 minutes on one core.
seed_everything: 72
threads: 1
model:
  class_path: gaszoo.models.demand.module.Demand
  init_args:
    net:
      class_path: gaszoo.models.demand.graph_net.GraphNet
    learning_rate: 0.002
    weight_decay: 0
data:
  class_path: gaszoo.datamodules.demand.DemandData
  init_args:
    view: windows
trainer:
  default_root_dir: runs/demand-72h-paper
  max_epochs: 30
  callbacks:
    - class_path: lightning.pytorch.callbacks.EarlyStopping
      init_args:
        monitor: val/loss
        patience: 20
        strict: false

# Pretrains demand-72h on generated regions. The shipped weights also had measured tables; their
# card has the command. About 15 minutes on one core.
seed_everything: 72
threads: 1
model:
  class_path: gaszoo.models.demand.module.Demand
  init_args:
    net:
      class_path: gaszoo.models.demand.mixer_net.MixerNet
      init_args:
        width: 96
        members: 2
        dropout: 0.1
    learning_rate: 0.003
    weight_decay: 0.1
data:
  class_path: gaszoo.datamodules.demand.DemandData
  init_args:
    regions: 900
    samples: 50000
trainer:
  default_root_dir: runs/demand-72h
  max_epochs: 12
  gradient_clip_val: 1.0

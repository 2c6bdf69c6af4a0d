# Pretrains load-40d on generated regions. The shipped weights also had measured tables; their
# card has the command. About 15 minutes on one core.
seed_everything: 72
threads: 1
model:
  class_path: gaszoo.models.load.module.Load
  init_args:
    net:
      class_path: gaszoo.models.demand.mixer_net.MixerNet
      init_args:
        width: 64
        members: 5
        dropout: 0.2
    learning_rate: 0.003
    weight_decay: 0.1
data:
  class_path: gaszoo.datamodules.load.LoadData
  init_args:
    regions: 4000
    samples: 40000
trainer:
  default_root_dir: runs/load-40d
  max_epochs: 6
  gradient_clip_val: 1.0

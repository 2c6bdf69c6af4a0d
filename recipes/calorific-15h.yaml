# Pretrains calorific-15h on random networks with several gases. About 10 minutes on one core.
seed_everything: 15
threads: 1
model:
  class_path: gaszoo.models.calorific.module.Calorific
  init_args:
    net:
      class_path: gaszoo.models.calorific.transport_net.TransportNet
    learning_rate: 0.004
    weight_decay: 0.05
data:
  class_path: gaszoo.datamodules.calorific.CalorificData
  init_args:
    source: random
    view: transport
    networks: 1000
    batch_size: 128
trainer:
  default_root_dir: runs/calorific-15h
  max_epochs: 20
  gradient_clip_val: 1.0

# The published surrogate on the demo network. About 20 minutes on one core.
seed_everything: 6
threads: 1
model:
  class_path: gaszoo.models.surrogate.module.Surrogate
  init_args:
    net:
      class_path: gaszoo.models.surrogate.paper_net.PaperNet
      init_args:
        width: 32
    learning_rate: 0.006
data:
  class_path: gaszoo.datamodules.surrogate.SurrogateData
  init_args:
    network: demo
    scenarios: 600
    batch_size: 8
trainer:
  default_root_dir: runs/surrogate-6h-paper
  max_epochs: 10
  gradient_clip_val: 0.5
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [2, 6, 12]
        starts: [0.0, 0.3, 0.6]

# The published CNN-LSTM, for all 31 users of the built-in case. About 15 minutes on one core.
seed_everything: 15
threads: 1
half: true
model:
  class_path: gaszoo.models.calorific.module.Calorific
  init_args:
    net:
      class_path: gaszoo.models.calorific.table_net.TableNet
    learning_rate: 0.001
data:
  class_path: gaszoo.datamodules.calorific.CalorificData
trainer:
  default_root_dir: runs/calorific-15h-paper
  max_epochs: 100
  gradient_clip_val: 1.0
  log_every_n_steps: 10

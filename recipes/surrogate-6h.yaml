# Pretrains surrogate-6h on the random family. About 15 minutes on 2 cores.
seed_everything: 6
# The tensors are too small to share between threads.
threads: 1
model:
  class_path: gaszoo.models.surrogate.module.Surrogate
  init_args:
    net:
      class_path: gaszoo.models.surrogate.solve_net.SolveNet
      init_args:
        width: 16
        cell_km: 30
    learning_rate: 0.008
data:
  class_path: gaszoo.datamodules.surrogate.SurrogateData
  init_args:
    network: random
    networks: 1500
    scenarios: 3000
    batch_size: 10
trainer:
  default_root_dir: runs/surrogate-6h
  # Batches of one small network are too little work for a GPU.
  accelerator: cpu
  max_epochs: 4
  gradient_clip_val: 0.5
  log_every_n_steps: 100
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [4, 8, 12]
        starts: [0.0, 0.3, 0.5]

# The paper's size, for a GPU: 4.2 million parameters, 4,171 elements, and 2,508 scenarios of 34
# windows, or 85,272 samples.
base: surrogate-6h-paper
threads: 0
model:
  init_args:
    net:
      init_args:
        width: 210
    learning_rate: 0.001
data:
  init_args:
    network: paper
    scenarios: 2508
    batch_size: 1
trainer:
  default_root_dir: runs/surrogate-6h-paper-full
  max_epochs: 150
  # The paper's batch of 64.
  accumulate_grad_batches: 64
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [12]
        starts: [0.0]

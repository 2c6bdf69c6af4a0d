# The surrogate paper's Table 1: rolling training 10 steps deep.
base: surrogate-6h-paper
trainer:
  default_root_dir: runs/surrogate-depth-10
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [2, 6, 10]
        starts: [0.0, 0.3, 0.6]

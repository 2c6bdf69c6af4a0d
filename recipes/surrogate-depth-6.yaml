# The surrogate paper's Table 1: rolling training 6 steps deep, from the first step.
base: surrogate-6h-paper
trainer:
  default_root_dir: runs/surrogate-depth-6
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [6]
        starts: [0.0]

# The surrogate paper's Table 1: rolling training 8 steps deep, from the first step.
base: surrogate-6h-paper
trainer:
  default_root_dir: runs/surrogate-depth-8
  callbacks:
    - class_path: gaszoo.training.callbacks.RolloutDepth
      init_args:
        depths: [8]
        starts: [0.0]

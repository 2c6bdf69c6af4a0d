# A baseline of the calorific paper: support vector regression, which is fitted before the first step.
base: calorific-15h-paper
half: false
model:
  init_args:
    net:
      init_args:
        kind: svr
trainer:
  default_root_dir: runs/calorific-svr
  max_steps: 1

# A baseline of the daily-load paper, on all features.
base: load-40d-paper
model:
  init_args:
    net:
      init_args:
        kind: bp
        select: false
trainer:
  default_root_dir: runs/load-bp

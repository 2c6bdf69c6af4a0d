# A baseline of the daily-load paper, on all features. It needs the tft extra.
base: load-40d-paper
model:
  init_args:
    net:
      init_args:
        kind: tft
        select: false
        probabilistic_loss: true
trainer:
  default_root_dir: runs/load-tft

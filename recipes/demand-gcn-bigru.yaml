# A baseline of the demand paper.
base: demand-72h-paper
model:
  init_args:
    net:
      init_args:
        recurrent: bigru
trainer:
  default_root_dir: runs/demand-gcn-bigru

"""One LightningDataModule per paper. Installed as `gaszoo.datamodules`."""

"""What users call: `Dataset`, `train`, `cv` and `Model`. `training` and `inference` do the work."""

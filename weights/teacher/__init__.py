"""A large pretrained network, fine-tuned to label photos. Needs `weights/requirements.txt`."""

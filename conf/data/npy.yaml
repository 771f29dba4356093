# The classic six-element .npy bundle, an .npz, or a folder of .npy arrays.
kind: npy

"""The ways to run a backbone: OpenVINO on a CPU, Keras on a GPU, and Ray on other machines."""

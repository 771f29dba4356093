# A folder per class, or a .zip or .tgz of that.
kind: directory

# A folder, file or glob of TFRecord shards.
kind: tfrecord

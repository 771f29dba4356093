# WebDataset shards: tar files in which 1.jpg lies beside 1.cls or 1.json.
kind: webdataset

# Every default lives in this folder. docs/settings.md explains each setting.
defaults:
  - _self_
  - data: auto
  - model: inception_v3
  - train: bottleneck
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

dataset: sample  # or flower_photos; used when data.path is unset

data:
  path: null  # a folder, file, archive, glob or URL; or several, as [a,b]
  limit: null  # at most so many images of each class, for a quick trial
  labels: null  # a file of class names, for a source that has only ids
  label_pattern: null  # a regular expression whose brackets take the label from the file's name
  label_separator: null  # what divides several labels in one cell
  # The rest is inferred from the data unless set.
  image_key: null  # the TFRecord feature, or CSV column, of the image
  label_key: null  # ... of the label; or several 0/1 columns, as [a,b,c]
  name_key: null  # ... of the class name, beside an integer label
  shape: null  # of bare pixels, as [height,width,channels]
  value_range: null  # of pixels that aren't uint8, as [black,white]

split:
  validation: 0.1
  test: 0.1  # 0 for a final fit
  seed: 0
  folds: null  # of cross-validation; 0 for none; by default 5 where few images are held out
  own: true  # keep the data's own split, if it has one; false to divide afresh
  group_by: null  # a regular expression; names with the same match stay in one split
  reuse: null  # an earlier run, whose split is kept

train:
  views: 0  # augmented views of each training image, cached like the images

seed: 0  # of training
device: auto  # or cpu, gpu
cluster: null  # a Ray address, as HOST:PORT or auto, to extract features there

hydra:
  # Microseconds keep apart runs that start in the same second.
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  # A run saves its own config.yaml, once it knows that it overwrites nothing.
  output_subdir: null
  job:
    name: flowers
    chdir: false
  help:
    template: |
      usage: flowers train [-m] [SETTING=VALUE ...]

      Trains a classifier and writes it to a new folder under outputs/.

        flowers train data.path=my_photos
        flowers train dataset=flower_photos data=tfrecord
        flowers train data.path=my_photos model=dinov2
        flowers train -m train.learning_rate=1e-4,1e-3 train.dropout=0.2,0.5
        flowers train -m sweep=optuna
        flowers train resume=FOLDER  (a stopped sweep or fine-tuning run)

      Choices, as GROUP=OPTION:

      $APP_CONFIG_GROUPS
      Settings, with their defaults:

      $CONFIG
      Hydra's own flags: --hydra-help

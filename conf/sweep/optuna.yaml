# @package _global_
# flowers train -m sweep=optuna [hydra.sweeper.n_trials=50]. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize
    study_name: flowers
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
      n_startup_trials: 6
    params:
      train.learning_rate: tag(log, interval(3e-5, 3e-3))
      train.dropout: interval(0, 0.7)
      train.weight_decay: tag(log, interval(0.01, 30))

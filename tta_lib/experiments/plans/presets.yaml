# The built-in studies, in the order in which they are planned. design.py explains the keys.
# A name after a dollar sign stands for that key of the study file.
studies:
  main:
    narrowed: true
    fewest_evaluations: {challenger: 4}  # for a point at a quarter of the feedback
  noise:
    among: [co-ucb]
    grid: {noise_rate: $noise_rates}
  source-count:
    among: [ucb, co-ucb]
    fewer_sources: true
    settings: {evaluations: 1}
  judges: {}
  challenger-noise:
    methods: [challenger]
    settings: {noise_rate: 0.3, evaluations: 1}
  ablation:
    methods: [challenger-no-merge, challenger-no-distinct, challenger-no-posterior-credit, challenger-no-posterior-loss,
              challenger-no-pairwise, challenger-no-average, challenger-no-small-batch]
    settings: {evaluations: 1}
  users:
    methods: [co-ucb, challenger]
    grid: {user: [text, exact]}
    settings: {evaluations: 1}
  rivals:
    methods: [random-pairs, thompson, rucb, double-thompson, bandit-negative, tent, pseudo-label, weight-average, ensemble]
  drift:
    methods: [co-ucb, co-ucb-discounted, challenger]
    drifts: true
    grid: {drift: [switch, {drift: mix, methods: [co-ucb, co-ucb-discounted]}]}
    settings: {evaluations: 1}
  source-size:
    methods: [co-ucb, challenger]
    grid: {source_share: [0.0625, 0.25]}
    settings: {evaluations: 1}
  tuning:
    tunes: true
    seeds: $tuning_seeds
    settings: {evaluations: 1}

# The studies that `--only NAME` selects for each figure and table. A grid's one study is `sweep`.
outputs:
  fig03_noise_transitions: &noise [main, sweep, noise, challenger-noise]
  fig04_comparison: &main [main, sweep]
  fig05_during_adaptation: [main, sweep, noise]
  fig06_noise_rate: *noise
  fig07_rewards_and_counts: *main
  fig08_reward_over_time: *main
  fig09_source_count: [main, sweep, source-count]
  fig10_ucb_preference: *main
  fig11_during_adaptation: [main, sweep, noise]
  table1_ablation: *main
  table1_published: *main
  table1_gains: *main
  table2_rewards: *main
  table2_published: *main
  protocol: [main, protocol]
  comparison: *main
  sweep_axes: *main
  regret: *main
  claims: [main, noise, source-count]
  claims_by_verdicts: *main
  what_winners_teach: *main
  tuning: [tuning]
  rivals: [main, rivals, ablation]
  judges: [main, judges, users]
  f1_by_effort: [judges, users]
  drift: [drift]
  source_size: [main, source-size]
  robustness_prompting: [robustness]
  robustness_size: [robustness]
  robustness_pretraining: [robustness]
  robustness_own: [robustness]
  robustness_findings: [robustness]
  robustness_effects: [robustness]

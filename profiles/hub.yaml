# Public checkpoints on whole passages, with judges who do and do not err.
# docs/studies.md, in tta_lib's source, explains the keys.
labels:
  public: DistilBERT and TinyRoBERTa
  Best source (oracle) (abstain=True): Best source (oracle), may abstain
  Co-UCB (abstain=True): Co-UCB, may abstain
  Challenger (abstain=True): Challenger, may abstain
  Robust Challenger (abstain=True): Robust Challenger, may abstain
domains:
  new-wiki: {file: new-wiki}  # a mild shift: both sources were trained on SQuAD
  qamr: {file: qamr}
  policyqa: {file: policyqa}
  qa-from-hf: {file: qa-from-hf}  # over a third of its questions have no answer
methods: [co-ucb, challenger, challenger-robust]
backbones:
  public:
    sources: [distilbert/distilbert-base-uncased-distilled-squad, deepset/tinyroberta-squad2]
    # bfloat16 moves a source's F1 by up to 0.3, and its runs would not pair with the stored ones.
    adapt: {stream_length: 256, dev_size: 400, evaluations: 1, precision: float32}
    rate_grid: [2.5e-6, 5.0e-6, 1.0e-5, 2.0e-5]
studies:
  tuning: {targets: [qamr, policyqa], cases: [{user: lenient}]}
  judges:
    cases:
      - {targets: &answerable [new-wiki, qamr, policyqa], methods: [best-source]}
      - {targets: *answerable, user: index, evaluate_at: [32]}
      - {targets: *answerable, user: lenient, evaluate_at: [32]}
      # Challenger's best rate in `tuning`. The best of the other two is their default.
      - {targets: *answerable, user: lenient, evaluate_at: [32], learning_rate: 5.0e-6, methods: [challenger]}
      - {targets: *answerable, stream_length: 51, methods: [gold]}  # as many clicks, at five a label
      - {targets: [qa-from-hf], user: lenient, abstain: true, methods: [best-source, co-ucb, challenger, challenger-robust]}
seeds: [0, 1]

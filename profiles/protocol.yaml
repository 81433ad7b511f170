# Which of the authors' settings makes Co-UCB give long answers? docs/studies.md explains the keys.
caveat: QAMR's passages are single sentences.
domains:  # those of `long`
  qamr: {file: qamr, source: false}
  squad: {file: squad}
  newsqa: {file: newsqa}
  nq: {file: nq}
  reddit: {file: reddit}
  policyqa: {file: policyqa}
targets: [qamr]
methods: [co-ucb]
backbones:
  minilm:
    model: sentence-transformers/all-MiniLM-L6-v2
    source: {train_size: 2400, epochs: 1, batch_size: 8, learning_rate: 2.0e-4, warmup: 0.1, dropout: false,
             dev_size: 500, passage_words: 64, precision: float32}
    adapt: {stream_length: 2048, dev_size: 1000, evaluations: 1, passage_words: 64, precision: float32}
    studies:
      protocol:
        methods: [co-ucb]
        cases:
          - {protocol: deployed, dropout: false}
          - {protocol: deployed, dropout: true}
          - {protocol: authors, dropout: true}
          - {protocol: authors, dropout: false}
          - {protocol: authors, dropout: false, decode: valid}
          - {protocol: authors, dropout: true, learning_rate: 7.0e-6}
    rates: {co-ucb: 6.0e-5}
seeds: [0, 1, 2]

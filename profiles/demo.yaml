# Every study at a small scale, on generated data.
# docs/studies.md, in tta_lib's source, explains the keys.
caveat: "Generated demo data: it shows the kit working and proves nothing."
domains:
  demo-news: {file: demo-news}
  demo-letters: {file: demo-letters}
  demo-reports: {file: demo-reports}
  demo-minutes: {file: demo-minutes}
  demo-tickets: {file: demo-tickets}
  demo-forms: {file: demo-forms}
targets: [demo-letters]
backbones:
  tiny:
    model: google/bert_uncased_L-2_H-128_A-2
    source: {train_size: 1200, epochs: 1, batch_size: 16, learning_rate: 1.0e-3, warmup: 0.1, trainable: encoder,
             dropout: false, dev_size: 200, engine: batched, precision: float32}
    adapt: {stream_length: 384, dev_size: 200, learning_rate: 2.0e-4, engine: batched, precision: float32}
studies:  # one without a list runs on `targets`
  main: [demo-letters, demo-tickets]
  noise:
  source-count:
  challenger-noise:
  ablation:
  users:
  rivals:
  drift:
  source-size:
seeds: [0, 1]

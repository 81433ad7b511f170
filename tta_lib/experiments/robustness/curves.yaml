# The curves of the second study, for a study file's `robustness` key. The sizes and the rate grids are our own choice.
# Each model is trained on each data set at each of its sizes, with each seed. `variants` gives a model's name in each
# intervention, where the first model listed is the baseline. Curves are only compared where their scores overlap, so a
# model may have `sizes` of its own.
paper:
  seeds: [0, 1, 2]
  settings: {warmup: 0.1, fewest_steps: 300, precision: bfloat16}
  data:
    squad:
      sizes: &sizes [32, 128, 512, 2048, 8192, 20000, 80000]
      settings: {task: qa, train: "mrqa-squad:train", dev: "mrqa-squad:dev",
                 shifted: ["mrqa-nq:dev", "mrqa-triviaqa:dev", bioasq, amazon, reddit, new-wiki]}
    nq:
      sizes: *sizes
      settings: {task: qa, train: "mrqa-nq:train", dev: "mrqa-nq:dev",
                 shifted: ["mrqa-squad:dev", "mrqa-triviaqa:dev", bioasq, amazon, reddit, new-wiki]}
    mnli:
      sizes: *sizes
      settings: {task: nli, train: "nyu-mll/multi_nli:train", dev: &mnli "nyu-mll/multi_nli:validation_matched",
                 shifted: [&snli "stanfordnlp/snli:test"]}
    snli:
      sizes: *sizes
      settings: {task: nli, train: "stanfordnlp/snli:train", dev: *snli, shifted: [*mnli]}
    sst2:
      sizes: &fewer [32, 128, 512, 2048, 8192, 20000]
      settings: {task: sentiment, train: "stanfordnlp/sst2:train", dev: &sst2 "stanfordnlp/sst2:validation",
                 shifted: [&imdb "stanfordnlp/imdb:test", "amazon-dvd:dev"]}
    imdb:
      sizes: *fewer
      settings: {task: sentiment, train: "stanfordnlp/imdb:train", dev: *imdb, shifted: [*sst2, "amazon-dvd:dev"]}
  models:
    - {name: bert-tiny, variants: {size: Tiny}, settings: {backbone: &tiny google/bert_uncased_L-2_H-128_A-2}}
    - {name: bert-small, variants: {size: Small}, settings: {backbone: google/bert_uncased_L-4_H-512_A-8}}
    - {name: bert-medium, variants: {size: Medium}, settings: {backbone: google/bert_uncased_L-8_H-512_A-8}}
    - {name: bert-base, variants: {size: Base, prompting: standard},
       settings: {backbone: &base google/bert_uncased_L-12_H-768_A-12}}
    - {name: bert-large, variants: {size: Large}, settings: {backbone: google-bert/bert-large-uncased}}
    - {name: bert-base, variants: {prompting: prompt}, settings: {backbone: *base, adapter: prompt}}
    - {name: bert-base, variants: {prompting: zero-shot}, settings: {backbone: *base, adapter: zero-shot}}
    - {name: roberta-10M, variants: {pretraining: 10M tokens}, settings: {backbone: nyu-mll/roberta-base-10M-1}}
    - {name: roberta-100M, variants: {pretraining: 100M tokens}, settings: {backbone: nyu-mll/roberta-base-100M-1}}
    - {name: roberta-1B, variants: {pretraining: 1B tokens}, settings: {backbone: nyu-mll/roberta-base-1B-1}}

small:
  caveat: Texts are cut to 86 tokens, and QA passages to 48 words around the answer.
  seeds: [0, 1]
  settings: &quick {epochs: 2, batch_size: 16, warmup: 0.1, fewest_steps: 20, tune_size: 128, dropout: false,
                    trainable: encoder, precision: float32, engine: batched}
  data:
    squad:
      sizes: [64, 256, 1024, 3072]
      settings: {task: qa, train: "squad:train", dev: "squad:dev", passage_words: 48, dev_size: 160,
                 shifted: ["nq:dev", bioasq, "amazon:dev", "reddit:dev", "new-wiki:dev"]}
    snli:
      sizes: [32, 256, 1024, 4096]
      settings:
        <<: [&nli {task: nli, train: "snli:train", dev: "snli:dev", shifted: ["mnli:dev"]},
             &text {window_tokens: 96, question_tokens: 1, window_step: 1, dev_size: 300}]
    sst2:
      sizes: [16, 128, 512, 4096]
      settings:
        <<: [&sentiment {task: sentiment, train: "sst2:train", dev: "sst2:dev", shifted: ["imdb:dev", "amazon-dvd:dev"]},
             *text]
  models:
    - {name: tiny, variants: {size: BERT-tiny, prompting: standard},
       settings: &small {backbone: *tiny, learning_rates: [2.0e-4, 8.0e-4]}}
    - name: minilm
      variants: {size: MiniLM (stand-in)}
      settings: {backbone: sentence-transformers/all-MiniLM-L6-v2, learning_rates: [6.0e-5, 2.0e-4]}
      sizes: {squad: [32, 64, 160, 384], snli: [32, 128, 256, 768], sst2: [16, 64, 160, 512]}
    - {name: tiny, variants: {prompting: prompt}, settings: {<<: *small, adapter: prompt}}
    - {name: tiny, variants: {prompting: zero-shot}, settings: {<<: *small, adapter: zero-shot}}

long:
  caveat: Texts are cut to 54 tokens. Both kinds of fine-tuning have one rate, which was not tuned.
  seeds: [0, 1, 2]
  settings: {<<: [*quick, *text], backbone: google-bert/bert-base-uncased, learning_rates: [3.0e-5], epochs: 1,
             batch_size: 8, fewest_steps: 32, window_tokens: 64, dev_size: 200}
  data:
    snli: {sizes: [64, 192, 512, 1024], settings: *nli}
    sst2: {sizes: [16, 48, 128, 512], settings: *sentiment}
  models:
    - {name: bert-base, variants: {prompting: standard}, settings: {adapter: standard}}
    - {name: bert-base, variants: {prompting: prompt}, settings: {adapter: prompt}}
    - {name: bert-base, variants: {prompting: zero-shot}, settings: {adapter: zero-shot}}

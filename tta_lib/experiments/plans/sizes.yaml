# What `--dry-run` knows of models and data that are not on the machine.
# Layers, width and vocabulary, by a part of a model's name. Any other model counts as `default`.
models:
  L-2_H-128: [2, 128, 30522]
  L-4_H-512: [4, 512, 30522]
  L-8_H-512: [8, 512, 30522]
  MiniLM-L6: [6, 384, 30522]
  MiniLM-L12: [12, 384, 30522]
  distilbert: [6, 768, 30522]
  tinyroberta: [6, 768, 50265]
  xlm-roberta-base: [12, 768, 250002]
  roberta-base: [12, 768, 50265]
  bert-large: [24, 1024, 30522]
  default: [12, 768, 30522]
# Examples in the train and dev parts, and roughly the words in a passage. These files are too large to read for this.
data:
  mrqa-squad: [86588, 10507, 120]
  mrqa-newsqa: [74160, 4212, 500]
  mrqa-triviaqa: [61688, 7785, 700]
  mrqa-searchqa: [117384, 16980, 700]
  mrqa-hotpotqa: [72928, 5904, 200]
  mrqa-nq: [104071, 12836, 150]
  default: [80000, 80000, 220]

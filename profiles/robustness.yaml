# The scale of Liu, Kumar, Liang and Jia (ACL 2023). It needs GPUs with bfloat16.
# docs/robustness.md, in tta_lib's source, explains the study.
robustness: paper

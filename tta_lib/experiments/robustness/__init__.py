"""The second study: Liu, Kumar, Liang and Jia, "Are Sample-Efficient NLP Models More Robust?", ACL 2023."""

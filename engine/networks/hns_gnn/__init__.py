"""HNS-GNN, for roads."""

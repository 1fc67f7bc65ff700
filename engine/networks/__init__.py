"""GIB-RSS, HNS-GNN and their parts."""

"""Which labels to compute: plans, `learn`, and costs on real jobs."""

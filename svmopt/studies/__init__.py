"""Work that takes many solves: comparisons, paths, cross-validation, multiclass fits and audits."""
